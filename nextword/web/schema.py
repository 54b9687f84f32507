"""What the HTTP API takes and gives, and its limits."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_BODY = 256 * 1024  # bytes
Text = Annotated[str, Field(max_length=20_000)]
Word = Annotated[str, Field(max_length=100)]
Words = Annotated[list[Word], Field(max_length=1000)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    model: Word | None = Field(None, description="a name from /api/models; by default the first")


class Predict(Request):
    text: Text
    top: int = Field(5, ge=1, le=100)
    prefix: Word = ""
    ban: Words = []


class Read(Request):
    text: Text


class Score(Read):
    context: Text = ""


class Check(Read):
    threshold: float | None = Field(None, ge=-5, le=100)
    allow: Words = []


class Similar(Request):
    word: Word
    top: int = Field(10, ge=1, le=100)


class Generate(Request):
    """Settings left out are as for `nextword generate`."""

    prompt: Text = ""
    seed: int | None = Field(None, ge=0, le=2**53)
    temperature: float | None = Field(None, ge=0, le=100)
    top_k: int | None = Field(None, ge=0, le=10**6)
    top_p: float | None = Field(None, ge=0, le=1)
    beam_size: int | None = Field(None, ge=1, le=20)
    lines: int | None = Field(None, ge=1, le=20)
    min_length: int | None = Field(None, ge=0, le=500)
    max_length: int | None = Field(None, ge=1, le=500)
    no_repeat: int | None = Field(None, ge=0, le=100)
    ban: Words = []


class Candidate(BaseModel):
    word: str
    prob: float


class Predictions(BaseModel):
    context: str
    candidates: list[Candidate]
    unknown: list[str]


class LineScore(BaseModel):
    """Natural logs. Null stands for an infinity, which only an unsmoothed model gives."""

    text: str
    logprob: float | None
    perplexity: float | None
    tokens: list[str]
    token_logprobs: list[float | None]
    oov: list[str]


class Scores(BaseModel):
    lines: list[LineScore]


class Surprise(BaseModel):
    """Offsets, here and in Finding, count Unicode code points."""

    start: int
    end: int
    logprob: float | None
    unknown: bool


class Surprises(BaseModel):
    tokens: list[Surprise]


class Correction(BaseModel):
    word: str
    score: float


class Finding(BaseModel):
    start: int
    end: int
    word: str
    corrections: list[Correction]


class Findings(BaseModel):
    errors: list[Finding]
    fixed: str


class Neighbour(BaseModel):
    word: str
    cosine: float


class Neighbours(BaseModel):
    neighbours: list[Neighbour]


class Problem(BaseModel):
    detail: str
