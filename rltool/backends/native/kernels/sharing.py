"""Running the pieces of one instruction on several threads.

Each helper thread has a mailbox, whose first word is IDLE, ASLEEP, the address of a piece that is
on offer, or that address plus one while the helper runs it. Whoever offers a piece takes it back if
the helper has not come, so a busy machine costs the second thread and nothing more.
"""

from typing import Any

from llvmlite import ir
from numba import types

from rltool.backends.native.kernels.convention import DONE, WORD_BYTES, inline, kernel, word_at
from rltool.backends.native.kernels.driver import execute, flush_denormals
from rltool.backends.native.kernels.simd import I32, I64, primitive, word
from rltool.backends.native.thread_pool import (
    ACQUIRE,
    ASLEEP,
    IDLE,
    LOCK,
    MAILBOX_BYTES,
    RELEASE,
    YIELD,
)

# A waiting thread looks this often between offers of its core to others: some microseconds.
_LOOKS = 4000
# And a helper sleeps after this many such offers without work: about a millisecond.
_YIELDS = 400


@primitive(word, word)
def _look(builder: ir.IRBuilder, mailbox: Any) -> Any:
    return builder.load_atomic(builder.inttoptr(mailbox, I64.as_pointer()), "acquire", WORD_BYTES)


@primitive(types.boolean, word, word, word)
def _swap(builder: ir.IRBuilder, mailbox: Any, expected: Any, new: Any) -> Any:
    """Whether the mailbox held `expected`, in which case it now holds `new`."""
    pointer = builder.inttoptr(mailbox, I64.as_pointer())
    return builder.extract_value(builder.cmpxchg(pointer, expected, new, "seq_cst"), 1)


def _c_function(*parameters: ir.Type) -> Any:
    """A primitive that takes the address of a C function, and then its arguments."""

    def call(builder: ir.IRBuilder, address: Any, *arguments: Any) -> None:
        function = builder.inttoptr(
            address, ir.FunctionType(ir.VoidType(), parameters).as_pointer()
        )
        builder.call(function, list(map(builder.trunc, arguments, parameters)))

    return primitive(types.void, word, *[word] * len(parameters))(call)


_yield, _release, _acquire = _c_function(), _c_function(I64), _c_function(I64, I32)


@inline
def _stays(mailbox: int, state: int) -> bool:
    """Waits a little for the mailbox to leave that state, and yields if it does not."""
    for _ in range(_LOOKS):
        if _look(mailbox) != state:
            return False
    _yield(word_at(mailbox, YIELD))
    return True


@kernel
def share(instruction: int) -> int:
    """Its words are the address of the mailboxes, and the number of pieces; then come the pieces.

    They are instructions of one length, which cannot fail.
    """
    mailboxes, helpers = word_at(instruction, 2), word_at(instruction, 3) - 1
    own = instruction + 4 * WORD_BYTES
    length, offered = word_at(own, 1) * WORD_BYTES, 0
    for helper in range(helpers):
        mailbox, piece = mailboxes + helper * MAILBOX_BYTES, own + (helper + 1) * length
        if _swap(mailbox, IDLE, piece):
            offered |= 1 << helper
        elif _swap(mailbox, ASLEEP, piece):
            offered |= 1 << helper
            _release(word_at(mailbox, RELEASE), word_at(mailbox, LOCK))
    execute(own)
    for helper in range(helpers):
        mailbox, piece = mailboxes + helper * MAILBOX_BYTES, own + (helper + 1) * length
        if not offered >> helper & 1 or (_look(mailbox) == piece and _swap(mailbox, piece, IDLE)):
            execute(piece)
    for helper in range(helpers):
        while _stays(mailboxes + helper * MAILBOX_BYTES, own + (helper + 1) * length + 1):
            pass
    return DONE


@kernel
def serve(mailbox: int) -> int:
    """The life of a helper thread."""
    flush_denormals()
    yields = 0
    while yields <= _YIELDS:
        if _stays(mailbox, IDLE):
            yields = (yields + 1) % _YIELDS
            if yields == 0 and _swap(mailbox, IDLE, ASLEEP):
                _acquire(word_at(mailbox, ACQUIRE), word_at(mailbox, LOCK), 1)
            continue
        piece, yields = _look(mailbox), 0
        if piece != IDLE and _swap(mailbox, piece, piece + 1):
            execute(piece)
            _swap(mailbox, piece + 1, IDLE)
    return DONE
