"""What a student is made of."""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedConfig

FORMAT_VERSION = 1


class DAKDConfig(PreTrainedConfig):
    """A shared-private text matcher.

    Args:
        backbone: A key of `modeling_dakd.BACKBONES`.
        shared, private: Which branches the model has.
        width: Size of each branch's token states.
        depth: Convolutions in the `conv` backbone.
        encoder_layers: Pretrained transformer layers between the embedding table and the branches.
        text_length: Tokens kept of each text.
        pairs: Whether the input is a pair or one text.
        cosine_only: Score a pair by the cosine of its two embeddings alone, as FAQ students do.
        folded: The table's rows already hold each branch's projection.
        class_names: The classes, negative first when there are two; empty for regression.
        threshold: The probability from which a binary model predicts the positive class.
        num_sources, hint_sizes, domain_loss, num_keys: Parts that only training needs.
    """

    model_type = "dakd"

    def __init__(
        self,
        backbone: str = "conv",
        shared: bool = True,
        private: bool = True,
        vocab_size: int = 30522,
        embedding_size: int = 384,
        width: int = 64,
        depth: int = 1,
        encoder_layers: int = 0,
        encoder_heads: int = 12,
        encoder_inner_size: int = 1536,
        perspectives: int = 20,
        dropout: float = 0.1,
        text_length: int = 128,
        pairs: bool = True,
        cosine_only: bool = False,
        folded: bool = False,
        class_names: Sequence[str] = ("0", "1"),
        threshold: float = 0.5,
        num_sources: int = 0,
        hint_sizes: Sequence[int] = (),
        domain_loss: str | None = None,
        num_keys: int = 0,
        format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"this model has format version {format_version}; upgrade hf-dakd to open it")
        kwargs.pop("num_labels", None)
        super().__init__(**kwargs | label_settings(class_names))
        self.backbone = backbone
        self.shared = shared
        self.private = private
        self.vocab_size = vocab_size
        self.embedding_size = embedding_size
        self.width = width
        self.depth = depth
        self.encoder_layers = encoder_layers
        self.encoder_heads = encoder_heads
        self.encoder_inner_size = encoder_inner_size
        self.perspectives = perspectives
        self.dropout = dropout
        self.text_length = text_length
        self.pairs = pairs
        self.cosine_only = cosine_only
        self.folded = folded
        self.class_names = list(class_names)
        self.threshold = threshold
        self.num_sources = num_sources
        self.hint_sizes = list(hint_sizes)
        self.domain_loss = domain_loss
        self.num_keys = num_keys
        self.format_version = format_version


class DAMConfig(DAKDConfig):
    """The decomposable attention model (Parikh et al., 2016), at the size that Chen et al. (2021) use."""

    model_type = "dakd-dam"

    def __init__(self, **kwargs: Any) -> None:
        published: dict[str, Any] = {"backbone": "dam", "shared": False, "width": 200}
        super().__init__(**published | kwargs)


def label_settings(class_names: Sequence[str]) -> dict[str, Any]:
    """Config fields that make `pipeline` and `CrossEncoder` return probabilities, or a regression's numbers."""
    outputs = list(class_names) if len(class_names) > 2 else list(class_names[1:]) or ["value"]
    activation = {0: "linear.Identity", 2: "activation.Sigmoid"}.get(len(class_names), "activation.Softmax")
    return {
        "id2label": dict(enumerate(outputs)),
        "label2id": {name: place for place, name in enumerate(outputs)},
        "problem_type": None if class_names else "regression",
        "sentence_transformers": {"activation_fn": f"torch.nn.modules.{activation}"},
    }
