"""The `litert` driver and its options. See docs/runtimes.md."""

from importlib import metadata

from nnhal.common import BadInput, DeviceType
from nnhal.common.runtime import import_extra, software_version
from nnhal.server.drivers.litert.delegate import ExternalDelegate
from nnhal.server.drivers.litert.gpu import Gpu
from nnhal.server.drivers.litert.interpreter import Kernels
from nnhal.server.drivers.lowering.driver import ModelFile, Run, RuntimeDriver
from nnhal.server.drivers.lowering.options import check_choice, check_threads, passed_on

_RESOLVERS = {"builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "reference": "BUILTIN_REF"}


class LitertDriver(RuntimeDriver):
    """Runs models on one of `delegate`, `accelerator` and `kernels`, and declines the rest.

    `options` are the delegate's, each written "delegate.KEY".
    """

    name = "nnhal-litert"

    def __init__(
        self,
        *,
        delegate: str | None = None,
        accelerator: str | None = None,
        kernels: str | None = None,
        threads: int = 1,
        **options: str,
    ) -> None:
        own = "delegate, accelerator, kernels, threads"
        (settings,) = passed_on("litert", options, own, "delegate")
        check_threads("litert", threads)
        if [delegate, accelerator, kernels].count(None) < 2:
            raise BadInput("driver litert: give only one of delegate, accelerator and kernels")
        if settings and delegate is None:
            raise BadInput(f"driver litert: option delegate.{min(settings)} needs delegate=PATH")
        import_extra("ai_edge_litert.interpreter", "litert")
        self._engine: ExternalDelegate | Gpu | Kernels
        if delegate is not None:
            self._engine = ExternalDelegate(delegate, settings, threads)
            self.type, about = DeviceType.ACCELERATOR, self._engine.description
        elif accelerator is not None:
            check_choice("litert", "accelerator", accelerator, ["gpu"])
            self._engine, self.type, about = Gpu(), DeviceType.GPU, "GPU"
        else:
            kernels = "builtin" if kernels is None else kernels
            check_choice("litert", "kernels", kernels, _RESOLVERS)
            self._engine = Kernels(_RESOLVERS[kernels], threads)
            self.type, about = DeviceType.CPU, f"{kernels} kernels"
        release = metadata.version("ai-edge-litert")
        self.version_string = f"{software_version()} (LiteRT {release}, {about})"

    def compile(self, file: ModelFile) -> Run:
        return self._engine.compile(file)
