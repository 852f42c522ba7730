// Sends files as `fetch` would, but shows how far it has got, and waits for as long as it gets on.

let uploading = false;

export const isUploading = () => uploading;

export function upload(url, { method, body }, bar, patienceMilliseconds) {
  const request = new XMLHttpRequest();
  let timer;
  function advance({ loaded, total }) {
    clearTimeout(timer);
    timer = setTimeout(() => request.abort(), patienceMilliseconds);
    bar.hidden = false;
    if (loaded < total) bar.value = loaded / total;
    else bar.removeAttribute("value"); // The server is reading and storing it.
  }
  uploading = true;
  advance({ loaded: 0, total: 1 });
  request.upload.onprogress = advance;
  return new Promise((resolve, reject) => {
    request.onloadend = () => {
      clearTimeout(timer);
      [uploading, bar.hidden] = [false, true];
      if (request.status) resolve(new Response(request.response, { status: request.status }));
      else reject(new Error());
    };
    request.open(method, url);
    request.send(body);
  });
}
