"""Rewrites that make a tape shorter. Each takes time in proportion to the tape's length."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from rltool.backends.native.tape import Instruction, Value
from rltool.backends.native.views import Buffer, merged_axes

Instructions = list[Instruction]

# (outer kernel, which of its inputs, the kernel that made that input): the kernel that does both.
# It takes the inner kernel's inputs, and then the outer one's others.
FUSIONS = {
    ("add", 0, "mul"): "muladd",
    ("add", 1, "mul"): "muladd",
    ("sub", 1, "mul"): "mul_sub_from",
    ("add", 0, "sqrt"): "sqrt_add",
    ("div", 1, "sqrt_add"): "sqrt_add_divide",
    ("lerp", 1, "square"): "square_lerp",
    ("minimum", 0, "maximum"): "clamp",
    ("mul_sub_from", 0, "sqrt_add_divide"): "adam_move",
    ("maximum", 0, "muladd"): "muladd_maximum",
    ("muladd", 2, "muladd"): "muladd_twice",
}


def shorten(instructions: Instructions) -> Instructions:
    for rewrite in (
        _add_slices_in_place,
        _read_through_copies,
        _convolve_raw_pixels,
        _fuse,
        _write_through_copies,
    ):
        instructions = rewrite(without_dead_code(instructions))
    return without_dead_code(instructions)


def without_dead_code(instructions: Instructions) -> Instructions:
    kept, needed = [], set()
    for instruction in reversed(instructions):
        buffer = instruction.out.buffer
        if buffer in needed or not buffer.is_temporary:
            kept.append(instruction)
            needed.update([value.buffer for value in instruction.inputs])
    return kept[::-1]


def last_uses(instructions: Instructions) -> dict[Buffer, int]:
    return {
        value.buffer: position
        for position, instruction in enumerate(instructions)
        for value in (instruction.out, *instruction.inputs)
    }


class _Rewriter:
    """Collects a new list of instructions, in which some buffers have moved into others."""

    def __init__(self) -> None:
        self.instructions: Instructions = []
        self.moves: dict[Buffer, tuple[Buffer, int]] = {}
        self.writes: defaultdict[Buffer, list[int]] = defaultdict(list)

    def resolve(self, value: Value) -> Value:
        while value.buffer in self.moves:
            value = value.moved(*self.moves[value.buffer])
        return value

    def resolved(self, instruction: Instruction) -> Instruction:
        kernel, out, inputs, numbers = instruction
        return Instruction(kernel, self.resolve(out), tuple(map(self.resolve, inputs)), numbers)

    def append(self, instruction: Instruction) -> None:
        self.writes[instruction.out.buffer].append(len(self.instructions))
        self.instructions.append(instruction)

    def unchanged_since(self, position: int, values: Iterable[Value]) -> bool:
        writes = (self.writes[value.buffer] for value in values)
        return all(not positions or positions[-1] < position for positions in writes)


def _add_slices_in_place(instructions: Instructions) -> Instructions:
    """A slice's gradient comes padded with zeros, to be added to a total. Add only the slice."""
    rewriter, last_use = _Rewriter(), last_uses(instructions)

    def add_slice(instruction: Instruction, total: Value, padded: Value) -> Instruction | None:
        out, writes = instruction.out, rewriter.writes[padded.buffer]
        if len(writes) != 2 or total.buffer is padded.buffer or out.buffer in rewriter.writes:
            return None
        fill, part = (rewriter.instructions[position] for position in writes)
        if not (
            fill.kernel == part.kernel == "copy"
            and _is_zero(fill.inputs[0])
            and part.inputs[0].buffer.kind == out.buffer.kind
            and part.inputs[0].buffer is not total.buffer
            and rewriter.unchanged_since(writes[1], part.inputs)
            and all(x.buffer.is_temporary and x.is_whole for x in (out, total, padded, fill.out))
            and all(x.has_strides(out.strides) for x in (total, padded))
        ):
            return None
        home = rewriter.resolve(total).buffer
        home.overwritten = True
        rewriter.moves[out.buffer] = home, 0
        region = part.out.moved(home)
        return Instruction("add", region, (region, part.inputs[0]))

    for position, original in enumerate(instructions):
        instruction = rewriter.resolved(original)
        for side in (0, 1) if instruction.kernel == "add" else ():
            total, padded = instruction.inputs[side], instruction.inputs[1 - side]
            if last_use[original.inputs[side].buffer] == position and (
                shorter := add_slice(instruction, total, padded)
            ):
                instruction = shorter
                break
        rewriter.append(instruction)
    return rewriter.instructions


def _is_zero(value: Value) -> bool:
    return any(value.buffer is value.tape.convert(zero, value.dtype).buffer for zero in (0, 0.0))


def _is_plain_copy(instruction: Instruction) -> bool:
    """Whether it copies to a temporary, and neither side changes afterwards."""
    if instruction.kernel != "copy":
        return False
    target, source = instruction.out.buffer, instruction.inputs[0].buffer
    unchanging = not (target.overwritten or source.overwritten)
    return unchanging and target.is_temporary and target.kind == source.kind


def _read_through_copies(instructions: Instructions) -> Instructions:
    """Whatever reads a copy can read the original."""
    rewriter = _Rewriter()
    for instruction in map(rewriter.resolved, instructions):
        out, source = instruction.out, instruction.inputs[0]
        if _is_plain_copy(instruction) and out.is_whole and source.has_strides(out.strides):
            rewriter.moves[out.buffer] = source.buffer, source.offset
        else:
            rewriter.append(instruction)
    return rewriter.instructions


def _convolve_raw_pixels(instructions: Instructions) -> Instructions:
    """A convolution can itself convert, reorder and divide its images, a few at a time."""
    rewriter = _Rewriter()

    def traced(images: Value, divisor: Value, is_divided: bool) -> tuple[Value, Value]:
        writes = rewriter.writes[images.buffer]
        if not images.buffer.is_temporary or images.buffer.kind != "float" or len(writes) != 1:
            return images, divisor
        kernel, out, inputs, _ = rewriter.instructions[writes[0]]
        divides = kernel == "div" and not is_divided and not any(inputs[1].strides)
        if (
            (divides or kernel == "copy")
            and inputs[0].buffer.kind != "int"
            and rewriter.unchanged_since(writes[0], inputs)
            and (source := _same_elements(images, out, inputs[0])) is not None
        ):
            divisor = inputs[1].as_strided((), ()) if divides else divisor
            return traced(source, divisor, is_divided or divides)
        return images, divisor

    for instruction in instructions:
        if instruction.kernel in ("convolve", "convolve_for_weights"):
            images, divisor, *others = instruction.inputs
            instruction = instruction._replace(inputs=(*traced(images, divisor, False), *others))
        rewriter.append(instruction)
    return rewriter.instructions


def _same_elements(view: Value, out: Value, source: Value) -> Value | None:
    """Where `view`, which is all of what was computed into `out`, has its elements in `source`."""
    if not (view.is_whole and out.is_whole):
        return None
    axes = merged_axes([out, source], sorted(range(out.ndim), key=lambda dim: -out.strides[dim]))
    strides = []
    for length, stride in zip(view.shape, view.strides, strict=True):
        within = [
            stride // own * theirs
            for span, (own, theirs) in axes
            if stride % own == 0 and own * span % max(1, stride * length) == 0
        ]
        if length > 1 and not within:
            return None
        strides.append(within[0] if length > 1 else 0)
    return source.as_strided(view.shape, strides)


def _write_through_copies(instructions: Instructions) -> Instructions:
    """The parts of a join, such as the gradients of all layers, are computed in their places."""
    rewriter = _Rewriter()
    for instruction in instructions:
        out, source = instruction.out, instruction.inputs[0]
        if (
            _is_plain_copy(instruction)
            and source.buffer.is_temporary
            and source.buffer not in rewriter.moves
            and source.is_whole
            and out.has_strides(source.strides)
        ):
            rewriter.moves[source.buffer] = out.buffer, out.offset
        else:
            rewriter.append(instruction)
    return [rewriter.resolved(instruction) for instruction in rewriter.instructions]


def _fuse(instructions: Instructions) -> Instructions:
    """Joins an instruction to the only one that reads its result, where one kernel can do both."""
    readers = Counter(
        buffer for each in instructions for buffer in {value.buffer for value in each.inputs}
    )
    rewriter = _Rewriter()

    def with_an_input(instruction: Instruction) -> Instruction | None:
        for side, value in enumerate(instruction.inputs):
            buffer, writes = value.buffer, rewriter.writes[value.buffer]
            if not buffer.is_temporary or readers[buffer] > 1 or len(writes) != 1:
                continue
            inner = rewriter.instructions[writes[0]]
            if rewriter.unchanged_since(writes[0], inner.inputs) and (
                fused := _fused(inner, instruction, side)
            ):
                return fused
        return None

    for instruction in instructions:
        kernel, out, inputs, _ = instruction
        if kernel == "mul" and inputs[0] == inputs[1] and out.buffer.kind == "float":
            instruction = Instruction("square", out, inputs[:1])
        while fused := with_an_input(instruction):
            instruction = fused
        rewriter.append(instruction)
    return rewriter.instructions


def _fused(inner: Instruction, outer: Instruction, side: int) -> Instruction | None:
    out, link = outer.out, outer.inputs[side]
    others = outer.inputs[:side] + outer.inputs[side + 1 :]
    if out.buffer.kind != link.buffer.kind or any(x.buffer is link.buffer for x in others):
        return None
    if inner.kernel == "multiply":
        return _fused_product(inner, outer.kernel, out, link, others)
    if inner.kernel == "convolve" and outer.kernel == "maximum" and _is_zero(others[0]):
        is_alike = link == inner.out and all(x.buffer is not out.buffer for x in inner.inputs)
        return inner._replace(out=out, numbers=(1, *inner.numbers[1:])) if is_alike else None
    if not inner.is_elementwise or link != inner.out:
        return None
    if any(x.buffer is out.buffer and x != out for x in inner.inputs):
        return None
    if outer.kernel == "copy":
        # A vector kernel cannot write across the grain.
        return inner._replace(out=out) if out.strides[-1:] in ((), (1,)) else None
    kernel = FUSIONS.get((outer.kernel, side, inner.kernel))
    if kernel is None or out.buffer.kind != "float":
        return None
    return Instruction(kernel, out, inner.inputs + others)


def _fused_product(
    product: Instruction, kernel: str, out: Value, link: Value, others: tuple[Value, ...]
) -> Instruction | None:
    """What is added to a product can be its bias, and a ReLU can follow in the same kernel."""
    (bias, a, b), (has_relu,) = product.inputs, product.numbers
    if (
        has_relu
        or kernel not in ("add", "maximum")
        or out.buffer in (a.buffer, b.buffer, bias.buffer)
    ):
        return None
    (other,) = others
    if link != product.out:
        out, link, other = (x.t() if x.ndim == 2 else x for x in (out, link, other))
    if link != product.out:
        return None
    if kernel == "add":
        return Instruction("multiply", out, (other, a, b), (0,)) if _is_zero(bias) else None
    return Instruction("multiply", out, product.inputs, (1,)) if _is_zero(other) else None
