"""Writing .tflite models in a line or two."""

from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nnhal.client import connect
from nnhal.client.tflite import TfliteWriter
from nnhal.common.flatbuffer.writer import pack
from nnhal.server import Server
from nnhal.server.drivers.reference import ReferenceDriver


@dataclass(frozen=True)
class Kind:
    """A type and quantization. Calling it with a shape gives a model input."""

    dtype: str
    scale: object = ()
    zero_point: int = 0
    axis: int = 0

    def __call__(self, *shape, **fields):
        return Slot(self, shape, fields=fields)

    def of(self, values, **fields):
        values = np.array(values, self.dtype)
        return Slot(self, values.shape, values, fields)

    def random(self, *shape, limit=None):
        rng = np.random.default_rng([len(shape), *shape, next(_DRAWS)])
        if self.dtype.startswith("float"):
            return self.of(rng.uniform(-1, 1, shape) * (limit or 1))
        if limit:
            return self.of(rng.integers(-limit, limit + 1, shape))
        return self.of(rng.integers(max(np.iinfo(self.dtype).min, -127), 128, shape))

    def state(self, *shape):
        return self(*shape, isVariable=True)


@dataclass(frozen=True)
class Slot:
    kind: Kind
    shape: tuple
    values: object = None
    fields: dict = field(default_factory=dict)


_DRAWS = iter(range(10**6))
F32, F16, I32, I64, BOOL = map(Kind, ("float32", "float16", "int32", "int64", "bool"))
U8, I8 = Kind("uint8", 0.05, 120), Kind("int8", 0.05, -8)


def u8(scale, zero_point=128):
    return Kind("uint8", scale, zero_point)


def i8(scale, zero_point=0, axis=0):
    return Kind("int8", scale, zero_point, axis)


class Net:
    """Operations on Slots, lists (int32 constants), None (omitted) and earlier results."""

    def __init__(self):
        self.writer, self.inputs = TfliteWriter(), []

    def add(self, slot):
        if slot is None or isinstance(slot, int):
            return -1 if slot is None else slot
        slot = I32.of(slot) if isinstance(slot, list) else slot
        kind = slot.kind
        quantization = (kind.scale, kind.zero_point, kind.axis)
        if slot.values is not None:
            return self.writer.constant(slot.values, *quantization, **slot.fields)
        return self.writer.tensor(slot.shape, kind.dtype, *quantization, **slot.fields)

    def input(self, slot):
        index = self.add(slot)
        if isinstance(slot, Slot) and slot.values is None and not slot.fields.get("isVariable"):
            self.inputs.append(index)
        return index

    def op(self, name, inputs, out=F32, intermediates=(), **options):
        """An output that is only a Kind has its shape left to LiteRT."""
        read = list(map(self.input, inputs))
        outs = out if isinstance(out, list) else [out]
        written = [self.add(each() if isinstance(each, Kind) else each) for each in outs]
        self.writer.operator(name, read, written, **options)
        self.writer._operators[-1].intermediates = list(map(self.add, intermediates))
        return written if isinstance(out, list) else written[0]

    def finish(self, *outputs):
        return self.writer.finish(self.inputs, outputs)


def one(name, inputs, out=F32, kept=None, **options):
    """A model of one operation, of whose outputs the first `kept` are the model's."""
    net = Net()
    return net.finish(
        *net.op(name, inputs, out if isinstance(out, list) else [out], **options)[:kept]
    )


FILLS = [((2, 2), F32, 2), ((3, 3, 3), F32, 5), ((2, 2, 4, 4), F32, 3), ((2, 2), I32, 2)]
WINDOW = {"padding": 0, "strideW": 1, "strideH": 1}


def small_cnn(batch=1):
    """CONV_2D, DEPTHWISE_CONV_2D, COS (no HAL form), DEPTHWISE_CONV_2D, MEAN and SOFTMAX."""
    net = Net()
    x = F32(batch, 8, 8, 3, name="image", shapeSignature=[-1, 8, 8, 3])
    x = net.op("CONV_2D", [x, F32.random(4, 3, 3, 3), F32.random(4)], **WINDOW)
    x = net.op("DEPTHWISE_CONV_2D", [x, F32.random(1, 3, 3, 4), F32.random(4)], **WINDOW)
    x = net.op("COS", [x])
    x = net.op("DEPTHWISE_CONV_2D", [x, F32.random(1, 3, 3, 4), F32.random(4)], **WINDOW)
    return net.finish(net.op("SOFTMAX", [net.op("MEAN", [x, [1, 2]])], beta=1.0))


def edited(content, change):
    """`content` after `change` has had its way with the schema's Model object."""
    file = schema.ModelT.InitFromPackedBuf(content, 0)
    change(file)
    return pack(file)


def with_subgraphs(main, *called):
    """The model `main`, with each of the models `called` as its subgraph 1, 2 and so on."""

    def attach(file):
        for part in (schema.ModelT.InitFromPackedBuf(content, 0) for content in called):
            (graph,) = part.subgraphs
            for op in graph.operators or ():
                op.opcodeIndex += len(file.operatorCodes)
            for tensor in graph.tensors:
                tensor.buffer += (len(file.buffers) - 1) * bool(tensor.buffer)
            file.operatorCodes += part.operatorCodes or []
            file.buffers += part.buffers[1:]
            file.subgraphs.append(graph)

    return edited(main, attach)


LOOP = {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}


def counting_loop():
    """Doubles x until it reaches 100, and negates that. It never ends for x <= 0."""
    net = Net()
    main = net.finish(net.op("NEG", [net.op("WHILE", [F32()], **LOOP)]))
    return with_subgraphs(
        main, one("LESS", [F32(), F32.of(100)], BOOL), one("MUL", [F32(), F32.of(2)])
    )


def in_litert(content, inputs):
    """The outputs on LiteRT's reference kernels, with none of the product in between."""
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    details = interpreter.get_input_details()
    for each, values in zip(details, inputs, strict=True):
        interpreter.resize_tensor_input(each["index"], values.shape)
    interpreter.allocate_tensors()
    for each, values in zip(details, inputs, strict=True):
        interpreter.set_tensor(each["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


class Picky(ReferenceDriver):
    def __init__(self, *declined):
        self._declined = declined

    def why_unsupported(self, node):
        return "not today" if node.type.name in self._declined else None


@contextmanager
def device_with(driver=None, fault=None, **options):
    with (
        Server(driver, faults=[fault] if fault else [], **options) as server,
        connect(server.address) as device,
    ):
        yield device
