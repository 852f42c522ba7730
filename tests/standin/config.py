"""The calls of `paddle.inference.Config` that workarounds and reproduction scripts make."""

from types import SimpleNamespace

from fuzzsvc.ops.catalog import DECLARATIONS

VERSION = "3.3.1"
PADDLE = SimpleNamespace(
    __version__=VERSION,
    base=SimpleNamespace(
        core=SimpleNamespace(
            get_all_op_names=lambda: list(DECLARATIONS),
            is_compiled_with_mkldnn=lambda: True,
            supports_bfloat16=lambda: True,
        )
    ),
)


class Config:
    def __init__(self):
        self.onednn, self.optimised, self.pir, self.bf16 = True, True, False, False
        self.deleted = set()
        self.onednn_ops = self.bf16_ops = DECLARATIONS.keys()
        self.cache_capacity, self.math_threads, self.memory_optimization = 0, 1, False

    @classmethod
    def of(cls, program, pipeline):
        config, settings = cls(), program.settings
        config.onednn, config.pir = pipeline.onednn, pipeline.pir
        config.optimised, config.deleted = pipeline.optimised, set(pipeline.deleted_passes)
        config.bf16 = program.precision == "bf16"
        config.cache_capacity = settings.cache_capacity or 0
        config.math_threads = settings.math_threads
        config.memory_optimization = settings.memory_optimization
        if pipeline.statement:
            exec(pipeline.statement, {"config": config, "paddle": PADDLE})
        return config

    def enable_onednn(self):
        self.onednn = True

    def disable_onednn(self):
        self.onednn = False

    def enable_onednn_bfloat16(self):
        self.bf16 = True

    def set_onednn_op(self, op_types):
        self.onednn_ops = op_types

    def set_bfloat16_op(self, op_types):
        self.bf16_ops = op_types

    def set_onednn_cache_capacity(self, capacity):
        self.cache_capacity = capacity

    def set_cpu_math_library_num_threads(self, threads):
        self.math_threads = threads

    def enable_memory_optim(self, on=True):
        self.memory_optimization = on

    def switch_ir_optim(self, on):
        self.optimised = on

    def enable_new_ir(self, on):
        self.pir = on

    enable_new_executor = enable_new_ir

    def delete_pass(self, name):
        self.deleted.add(name)

    enable_mkldnn, disable_mkldnn = enable_onednn, disable_onednn
    enable_mkldnn_bfloat16 = enable_onednn_bfloat16
    set_mkldnn_cache_capacity = set_onednn_cache_capacity
