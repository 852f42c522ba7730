"""The PIR passes that this build has, whether or not a predictor lists them."""

from __future__ import annotations

import functools

import paddle


@functools.cache
def registered_name(name: str) -> str | None:
    """This build's spelling of a pass, or None if it lacks it."""
    for spelling in (name, name.replace("mkldnn", "onednn"), name.replace("onednn", "mkldnn")):
        try:
            paddle.pir.PassManager().add_pass(spelling, {})
        except ValueError:
            continue
        return spelling
    return None
