"""The `benchdnn` command for a line of oneDNN's verbose log, in the options of oneDNN 3."""

import re
import shlex
from collections import defaultdict

# Each primitive's driver, and the options that it takes. A field is an operand's data type or
# layout tag, one of the line's own settings, or `dir`.
WEIGHTED = "--dir={dir} --dt={src}:{wei}:{dst} --stag={src_tag} --wtag={wei_tag} --dtag={dst_tag}"
ENDS = "--sdt={src} --ddt={dst} --stag={src_tag} --dtag={dst_tag}"
IN_PLACE = "--dir={dir} --dt={data} --tag={data_tag}"
DRIVERS = {
    "convolution": f"--conv {WEIGHTED}",
    "deconvolution": f"--deconv {WEIGHTED}",
    "inner_product": f"--ip {WEIGHTED}",
    "matmul": f"--matmul {WEIGHTED.removeprefix('--dir={dir} ')}",
    "pooling": "--pool --dir={dir} --dt={src}:{dst} --tag={src_tag} --alg={alg}",
    "resampling": "--resampling --dir={dir} --sdt={src} --ddt={dst} --tag={src_tag} --alg={mode}",
    "eltwise": f"--eltwise {IN_PLACE} --alg={{alg}} --alpha={{alpha}} --beta={{beta}}",
    "batch_normalization": f"--bnorm {IN_PLACE} --flags={{flags}}",
    "layer_normalization": "--lnorm --dir={dir} --dt={src}:{dst} --tag={src_tag}:{dst_tag}"
    " --flags={flags}",
    "shuffle": f"--shuffle {IN_PLACE} --axis={{axis}} --group={{group}}",
    "prelu": "--prelu --dir={dir} --sdt={data}:{wei} --stag={data_tag}:{wei_tag}",
    "softmax": f"--softmax --dir={{dir}} {ENDS} --alg={{alg}} --axis={{axis}}",
    "binary": f"--binary {ENDS} --alg={{mode}}",
    "reduction": f"--reduction {ENDS} --alg={{alg}} --p={{p}} --eps={{eps}}",
    "concat": f"--concat {ENDS} --axis={{axis}}",
    "sum": f"--sum {ENDS}",
    "reorder": f"--reorder {ENDS}",
}
CREATION_TIME = "--perf-template=%prb%,%-time%,%-ctime%"


def command(line: str, creating: bool = False) -> str | None:
    """With `creating`, it also prints how long making the primitive takes."""
    kind, _, propagation, operands, attributes, settings, problem = line.split(",")
    if kind not in DRIVERS:
        return None
    types, tags = defaultdict(list), defaultdict(list)
    for role, dtype, _, _, tag, *_ in (each.split(":") for each in operands.split()):
        if dtype != "undef":
            types[role].append(dtype)
            tags[f"{role}_tag"].append(tag)
    if kind == "concat":  # Its sources have one data type.
        del types["src"][1:]
    fields = {name: ":".join(values) for name, values in (types | tags).items()}
    fields |= dict(each.split(":", 1) for each in settings.split())
    fields["mode"] = fields.get("alg", "").partition("_")[2]
    inference = propagation == "forward_inference"
    fields["dir"] = "FWD_B" if "bia" in fields else "FWD_I" if inference else "FWD_D"
    try:
        driver, *options = DRIVERS[kind].format_map(fields).split()
    except KeyError:  # Another release of oneDNN, which logs other fields.
        return None
    if kind == "matmul" and (mask := re.search(r"bia:\S*_mask(\d+)", operands)):
        options += [f"--bia_dt={fields['bia']}", f"--bia_mask={mask[1]}"]
    options += _attributes(attributes) + [CREATION_TIME] * creating
    return shlex.join(["benchdnn", driver, "--mode=P", *options, problem])


def _attributes(logged: str) -> list[str]:
    """Those that an fp32 program can have. The log omits a scale's value, which costs nothing."""
    options = []
    for name, value in (each.split(":", 1) for each in logged.split()):
        if name == "attr-post-ops":
            options.append(f"--{name}={value}")
        elif name == "attr-scales":
            scaled = (each.partition(":")[0] for each in value.split("+"))
            options.append(f"--{name}={'+'.join(f'{each}:common:0.5' for each in scaled)}")
    return options
