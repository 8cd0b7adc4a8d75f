from .joining import join as join
from .model import PlsModel as PlsModel
from .prediction import predict as predict
from .regression import pls as pls
from .results import AnovaResult as AnovaResult
from .results import PlsResult as PlsResult
from .variance import anova as anova
