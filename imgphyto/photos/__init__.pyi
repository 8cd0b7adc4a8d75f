from .assessment import PhotoEvaluation as PhotoEvaluation
from .assessment import evaluate as evaluate
from .correcting import Corrections as Corrections
from .correcting import correct as correct
from .measuring import Measurements as Measurements
from .measuring import measure as measure
from .model import PhotoModel as PhotoModel
from .training import train as train
