// A field has two values: the one that the server drew, and the one that is entered now.

const isBox = (field) => field.type === "checkbox";

export const entered = (field) => (isBox(field) ? field.checked : field.value);

export function enter(field, value) {
  if (entered(field) !== value) field[isBox(field) ? "checked" : "value"] = value;
}

export function drawn(field) {
  if (field.options) return (field.querySelector("[selected]") ?? field.options[0]).value;
  return isBox(field) ? field.defaultChecked : field.defaultValue;
}

// From now on `value` counts as drawn. What is entered stays.
export function takeAsDrawn(field, value) {
  const kept = entered(field);
  if (field.options) for (const option of field.options) option.defaultSelected = option.value === value;
  else field[isBox(field) ? "defaultChecked" : "defaultValue"] = value;
  enter(field, kept);
}

export const isEdited = (field) => entered(field) !== drawn(field);
export const fieldsOf = (form) => [...form.elements].filter((field) => field.name);

// A field's name is its path in the JSON body; "[]" marks a list.
export const pathOf = (field) => field.name.replace("[]", "");

function parsed(field, text) {
  if ("words" in field.dataset) return text.match(/[^\s,]+/g) ?? [];
  if (text === "") return null;
  if (field.type !== "number" && !("number" in field.dataset)) return text;
  // A seed may have more digits than a JavaScript number holds.
  return JSON.rawJSON && /^[1-9]\d*$/.test(text) ? JSON.rawJSON(text) : Number(text);
}

function json(form, read) {
  const body = {};
  for (const field of fieldsOf(form)) {
    const path = pathOf(field).split(".");
    const last = path.pop();
    const parent = path.reduce((object, key) => (object[key] ??= {}), body);
    const value = isBox(field) ? read(field) : parsed(field, read(field) || (field.dataset.blank ?? ""));
    if (field.name.endsWith("[]")) (parent[last] ??= []).push(...(value ? [parsed(field, field.value)] : []));
    else parent[last] = value;
  }
  return body;
}

// A form with data-edits sends what was changed, and what it had shown, so that it overwrites nobody.
export function jsonBody(form) {
  const body = json(form, entered);
  if (!("edits" in form.dataset)) return body;
  const seen = json(form, drawn);
  const changed = Object.entries(body).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(seen[name]));
  return { ...Object.fromEntries(changed), seen };
}

// Pasted text travels as a file, so that the server reads it exactly as typed.
export function multipartBody(form) {
  const body = new FormData();
  for (const [name, value] of new FormData(form)) {
    if (value instanceof File ? !value.name : !value.trim()) continue;
    const pasted = typeof value === "string" && form.querySelector(`textarea[name="${name}"]`);
    body.append(name, pasted ? new File([value], "pasted program") : value);
  }
  return body;
}
