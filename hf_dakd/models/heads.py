"""From the branches' vectors to logits."""

import torch
from torch import Tensor, nn


def compare(u: Tensor, v: Tensor) -> Tensor:
    return torch.cat([u, v, (u - v).abs(), u * v], -1)


class Head(nn.Module):
    """`kind` is a backbone's `head_kind`, or "single" for one text."""

    def __init__(self, kind: str, size: int, logit_count: int, dropout: float) -> None:
        super().__init__()
        self.kind = kind
        inputs, hidden = {"single": (1, 128), "comparison": (4, 128), "concatenation": (2, 200)}.get(kind, (0, 0))
        self.dropout = nn.Dropout(dropout)
        if kind == "bilinear":
            self.form = nn.Parameter(torch.randn(size, logit_count * size) / 10)
            self.output = nn.Linear(logit_count, logit_count)
            self.output.weight = nn.Parameter(torch.eye(logit_count))
        else:
            self.hidden = nn.Linear(inputs * size, hidden)
            self.output = nn.Linear(hidden, logit_count)

    def forward(self, *vectors: Tensor) -> Tensor:
        vectors = tuple(map(self.dropout, vectors))
        if self.kind == "bilinear":
            # Without the scaling, one step of Adam on so many weights moves a logit by tens.
            u, v = (vector * (vector.shape[1] / 4) ** -0.5 for vector in vectors)
            return self.output(((u @ self.form).view(-1, self.output.in_features, v.shape[1]) * v[:, None]).sum(-1))
        joined = compare(*vectors) if self.kind == "comparison" else torch.cat(vectors, -1)
        return self.output(self.hidden(joined).relu())
