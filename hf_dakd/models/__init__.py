"""The student. Importing this package registers it with the Auto classes.

The files here import only torch, transformers and each other, because a saved student carries copies of them.
"""

from transformers import AutoConfig, AutoModelForSequenceClassification

from .configuration_dakd import DAKDConfig, DAMConfig
from .modeling_dakd import DAKDForSequenceClassification, DAMForSequenceClassification

__all__ = ["DAKDConfig", "DAKDForSequenceClassification", "DAMConfig", "DAMForSequenceClassification"]

for _model in (DAKDForSequenceClassification, DAMForSequenceClassification):
    AutoConfig.register(_model.config_class.model_type, _model.config_class)
    AutoModelForSequenceClassification.register(_model.config_class, _model)
    _model.config_class.register_for_auto_class()
    _model.register_for_auto_class("AutoModelForSequenceClassification")
