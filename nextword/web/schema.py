"""What the HTTP API takes and gives, and its limits."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_BODY = 256 * 1024  # bytes
LongText = Annotated[str, Field(max_length=MAX_BODY)]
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


class Complete(Request):
    """With a session, the whole text is `keep` characters of its last one, and then `text`."""

    text: LongText
    caret: int | None = Field(None, ge=0, description="in the whole text; by default its end")
    top: int = Field(3, ge=1, le=100)
    finished: bool = Field(False, description="the word before the caret is whole")
    session: Word | None = None
    keep: int = Field(0, ge=0)


class Learn(Request):
    session: Word
    text: LongText


class Forget(Request):
    session: Word
    word: Word


class Score(Request):
    text: Text
    context: Text = ""


class Read(Request):
    text: Text
    prose: bool = Field(False, description="read a line break inside a sentence as a space")


class Check(Request):
    text: Text
    threshold: float | None = Field(None, ge=-5, le=100)
    allow: Words = []
    fix_all: bool = Field(False, description="`fixed` has the uncertain corrections too")


class Similar(Request):
    word: Word
    top: int = Field(10, ge=1, le=100)


class Sampling(Request):
    """Settings left out are as for `nextword generate`."""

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


class Generate(Sampling):
    prompt: Text = ""


class Continue(Sampling):
    text: Text


class Candidate(BaseModel):
    word: str
    prob: float


class Predictions(BaseModel):
    context: str
    candidates: list[Candidate]
    unknown: list[str]


class Completion(BaseModel):
    """Put `text` in place of `start` to `end`. All offsets count Unicode code points."""

    text: str
    start: int
    end: int
    prob: float


class Completions(BaseModel):
    completions: list[Completion]


class NewSession(BaseModel):
    session: str


class Learnt(BaseModel):
    characters: int


class Forgotten(BaseModel):
    forgotten: bool


class LineScore(BaseModel):
    """Natural logs. Null stands for an infinity, which only an unsmoothed model gives."""

    text: str
    logprob: float | None
    perplexity: float | None
    tokens: list[str]
    token_logprobs: list[float | None]
    oov: list[str]
    bits_per_character: float | None


class Scores(BaseModel):
    lines: list[LineScore]


class Surprise(BaseModel):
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
    kind: str
    certain: bool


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
