"""Request bodies. Unknown fields are ignored."""

from pydantic import BaseModel, Field


class TEIOptions(BaseModel):
    """Long texts are cut unless `truncate` is false, which refuses them."""

    raw_scores: bool = False
    truncate: bool | None = None


class Rerank(TEIOptions):
    query: str
    texts: list[str]
    return_text: bool = False


class Predict(TEIOptions):
    inputs: str | list[str] | list[list[str]]


class Document(BaseModel):
    text: str


class DocumentRerank(BaseModel):
    """Cohere's and Jina's."""

    query: str
    documents: list[str | Document]
    top_n: int | None = Field(None, ge=1)
    return_documents: bool = True


class Ask(BaseModel):
    question: str
    top_k: int = Field(1, ge=1, le=100)
    threshold: float | None = Field(None, ge=0, le=1)
