"""Where an agent keeps its experience."""

from rltool.memories.draw import Draw
from rltool.memories.frames import FrameMemory
from rltool.memories.hindsight import HindsightMemory
from rltool.memories.priorities import Priorities
from rltool.memories.random import RandomMemory

__all__ = ["Draw", "FrameMemory", "HindsightMemory", "Priorities", "RandomMemory"]
