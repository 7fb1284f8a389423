"""Cut a trained student down to what serving needs."""

from typing import Any

import torch

from ..models import DAKDForSequenceClassification as Student


@torch.no_grad()
def strip(model: Student) -> Student:
    """A copy without source branches, hint projections, discriminators or keys, and with the smallest table."""
    weights = {name: weight.cpu().clone() for name, weight in model.state_dict().items()}
    table = weights["stem.table.weight"]
    changes: dict[str, Any] = {"num_sources": 0, "hint_sizes": [], "domain_loss": None, "num_keys": 0}
    if not (model.config.encoder_layers or model.config.folded):
        table = torch.cat([branch.project(table.to(model.device)).cpu() for branch in model.branches(0)], -1)
        changes |= {"folded": True, "embedding_size": table.shape[1]}
    weights["stem.table.weight"] = table
    stripped = type(model)(type(model.config)(**model.config.to_dict() | changes))
    stripped.load_state_dict({name: weights[name] for name in stripped.state_dict()})
    return stripped.eval()
