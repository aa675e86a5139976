"""What people call their arrays and columns, as `name_key` spells it, the best first."""

import dataclasses
import re
from collections.abc import Collection

from agls_jax.files.table_layout import name_key


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _pairs(firsts: str, seconds: str) -> tuple[str, ...]:
    """Returns 'true_label', 'label_true', 'truelabel' and so on."""
    forms = ("{0}_{1}", "{1}_{0}", "{0}{1}")
    return tuple(f.format(a, b) for f in forms for a in firsts.split() for b in seconds.split())


_CLASS = "label labels class classes y idx index id category target name"

LOGITS = _names("logits logit log_probs logprobs log_odds decision_function")
PROBS = _names(
    "probs probabilities probability prob proba probas softmax p y_prob y_probs y_proba "
    "pred_prob pred_probs pred_proba predicted_probability y_pred_proba y_pred_prob"
)
SCORES = (*LOGITS, *PROBS, *_names("scores score y_score y_scores outputs output"))
PREDICTED = (
    *_names("predicted predictions prediction pred preds y_hat yhat argmax top1 top_1"),
    *_pairs("pred predicted prediction predict top top1", _CLASS),
)
CONFIDENCE = (
    *_names("confidence confidences conf confs certainty msp max_logit"),
    *_pairs("max top top1", "prob probability proba score confidence conf p"),
)
# Alone, these are the score of the predicted class as often as that of class 1.
TOP_SCORES = (*CONFIDENCE, *_names("score scores prob probs probability proba logit"))
TRUE_LABELS = (
    *_names("ground_truth groundtruth truth true gt actual gold obs observed label_ids"),
    *_pairs("true gt actual gold ground_truth", _CLASS),
)
# A submission file or a classifier's output has its predicted class under one of these too.
PLAIN_LABELS = _names(
    "labels label targets target y class category outcome label_id label_idx class_id class_idx "
    "class_index label_name class_name"
)
LABELS = (*TRUE_LABELS, *PLAIN_LABELS)
ID_ARRAYS = _names(
    "id ids image_id imageid img_id sample_id example_id row_id uid uuid path paths filepath "
    "file_path image_path filename filenames file_name fname file files image_name"
)
IDS = (*ID_ARRAYS, *_names("image img sample example name"))
# Row numbers identify an example only when they do not simply count up.
ROW_NUMBERS = _names("index indices idx row unnamed_0 unnamed_0_1")
CLASS_NAMES = _names("class_names classes classnames label_names target_names")
MEMBER_NAMES = _names("member_names members models model_names member model")
CORRECT = _names("correct is_correct correctness is_right")
OTHER = CORRECT + _names(
    "loss nll entropy margin uncertainty agreement abstain weight sample_weight "
    "epoch step fold seed split batch time timestamp latency note notes comment comments usage"
)
# Slicing by one of these leaves it its role. Any other column is then for slicing alone.
KEEP_ROLE = frozenset((*LABELS, *PREDICTED, *CONFIDENCE, *CORRECT))
ALL = frozenset(
    (*SCORES, *PREDICTED, *CONFIDENCE, *LABELS, *IDS, *ROW_NUMBERS, *MEMBER_NAMES, *OTHER)
)

# Single words, which tell the role of a name that is in none of the lists above.
TRUTH_WORDS = frozenset(_names("true truth actual gt gold target targets y"))
PREDICTED_WORDS = frozenset(_names("pred preds predicted prediction predictions"))
RANK_WORDS = PREDICTED_WORDS | frozenset(_names("index indices idx top topk rank"))
CLASS_WORDS = RANK_WORDS | frozenset(_names("label labels class classes category"))
SCORE_WORDS = frozenset((*SCORES, *_names("confidence confidences conf certainty values")))
ROLE_WORDS = TRUTH_WORDS | PREDICTED_WORDS
_NO_CLASS_WORDS = frozenset(_names("id time at date ms seconds count correct set"))
_CONFIDENCE_WORDS = SCORE_WORDS | CLASS_WORDS | frozenset(_names("model max value level pct"))

_WORD = r"logits?|log_?probs?|prob(?:s|as?|ability|abilities)?|softmax|p|scores?|conf(?:idence)?"
_PREFIXED = re.compile(
    rf"\W*(?:y_)?(?:pred_)?({_WORD}|pred(?:iction)?)(?:[ _.:(\[-]|(?=\d))(.+?)[)\]]?", re.I
)
_SUFFIXED = re.compile(rf"(.+)[ _.]({_WORD})", re.I)
_NUMBERED = re.compile(r"(.*?)(\d+)(?:\.0)?")


@dataclasses.dataclass(frozen=True)
class HeaderNames:
    """The names that mark a row as a table's header: the usual ones, and those the user gave."""

    given: Collection[str]

    def __contains__(self, key: object) -> bool:
        parts = str(key).split("_")
        predicted = len(parts) <= 3 and bool({parts[0], parts[-1]} & PREDICTED_WORDS)
        return key in ALL or key in self.given or (predicted and "".join(parts).isalpha())


def words(name: str) -> set[str]:
    """Returns a name's words, without its numbers: 'top1_label' has 'top' and 'label'."""
    return set(re.findall(r"[^\W\d_]+", name_key(name)))


def says_predicted(name: str) -> bool:
    """Whether a column of classes with this name, such as 'vit_pred', holds predicted ones."""
    found = words(name)
    other = found & _NO_CLASS_WORDS or found & SCORE_WORDS
    return name_key(name) in PREDICTED or (bool(found & PREDICTED_WORDS) and not other)


def says_confidence(name: str) -> bool:
    """Whether a column beside the predicted class, such as 'Model Score', is its confidence."""
    found = words(name)
    plain = bool(found & SCORE_WORDS) and found <= _CONFIDENCE_WORDS
    return plain or bool(found & {"confidence", "conf"}) or bool(kind_of(name))


def kind_of(name: str) -> str | None:
    """Returns 'logits' or 'probs' if an array's or a column's name says which it holds."""
    key = name_key(name)
    if "logit" in key or key in LOGITS or key.startswith("log_prob"):
        return "logits"
    return "probs" if "prob" in key or key in PROBS else None


def split(name: str) -> tuple[str, str] | None:
    """Splits 'prob_cat', 'cat_prob', 'P(cat)' or 'out3' into a family's name and the class."""
    if match := _PREFIXED.fullmatch(name):
        return name_key(match[1]), match[2]
    if match := _SUFFIXED.fullmatch(name):
        return name_key(match[2]), match[1]
    match = re.fullmatch(r"()(-\d+)(?:\.0)?", name) or _NUMBERED.fullmatch(name)
    return (name_key(match[1]), match[2]) if match else None


def numbers_of(names: list[str]) -> list[int] | None:
    """Returns the numbers of 'class_2', 'class_0', 'class_1'; None if the names differ in more."""
    matches = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(matches) < len(names) or len({match[1] for match in matches}) != 1:
        return None
    return [int(match[2]) for match in matches]


def quoted(names: list[str], most: int = 6) -> str:
    """Returns names for a message, the middle of a long list left out."""
    shown = [repr(name) for name in names]
    return ", ".join(shown if len(shown) <= most else [*shown[: most - 2], "...", shown[-1]])
