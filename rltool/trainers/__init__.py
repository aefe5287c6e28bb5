"""The training loop and evaluation, from objects or from a plain config."""

from rltool.trainers.evaluation.evaluator import Evaluation
from rltool.trainers.evaluation.judging import evaluate_checkpoint
from rltool.trainers.parallel import ParallelTrainer
from rltool.trainers.progress import Progress, Watcher
from rltool.trainers.sequential import SequentialTrainer
from rltool.trainers.setup.config import complete_config as complete_config
from rltool.trainers.setup.job import train
from rltool.trainers.step import StepTrainer

__all__ = [
    "Evaluation",
    "ParallelTrainer",
    "Progress",
    "SequentialTrainer",
    "StepTrainer",
    "Watcher",
    "evaluate_checkpoint",
    "train",
]
