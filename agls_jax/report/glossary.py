"""What each term means, for a page or a terminal to say where a newcomer first meets it."""

ROUNDS = (
    "Epsilon is the label smoothing: the share of each target that is spread over all classes. "
    "On the unlabelled set, hard agreement is how often two members predict the same class, and "
    "soft agreement is how often they would if each drew a class from its probabilities."
)
ECE_AND_ECCE = (
    "ECE is the mean gap between confidence and accuracy. ECCE is the mean confidence less the "
    "mean probability of the true class."
)
HARD_AND_SOFT = (
    "Hard error and disagreement are of each member's likeliest class. Soft ones are of a class "
    "drawn from its probabilities."
)

MEANINGS = {
    "accuracy": "share of predictions that are right",
    "balanced_accuracy": "mean recall of the classes",
    "member_accuracy": "mean accuracy of the single members",
    "soft_accuracy": "mean probability of the true class",
    "mean_confidence": "mean probability of the prediction",
    "hard_agreement": "how often two members predict alike",
    "soft_agreement": "the same, each drawing from its probabilities",
    "self_agreement": "mean <p, p> of the mean prediction",
    "ece": "mean gap of confidence and accuracy",
    "adaptive_ece": "the same, on bins of equal mass",
    "mce": "the worst bin's gap, however few it holds",
    "overconfidence_error": "the gap where it claims too much",
    "classwise_ece": "mean one-against-the-rest ECE (SCE)",
    "adaptive_classwise_ece": "the same, on bins of equal mass (ACE)",
    "class_aggregated_ece": "all probabilities pooled in bins (CACE)",
    "ecce": "mean confidence less p(true class)",
    "gcac_distance": "KS distance of <p, p> from p(true class)",
    "nll": "mean -log p(true class)",
    "brier": "mean squared error, from 0 to 2",
    "auroc": "chance that right outranks wrong",
    "aupr_success": "average precision at finding the right",
    "aupr_error": "average precision at finding the wrong",
    "fpr95": "errors let through with 95% of the right",
    "aurc": "area under the risk-coverage curve",
    "eaurc": "the same, beyond the ideal order's",
    "augrc": "area under the generalised risk curve",
    "soft_aurc": "area under the soft risk curve",
    "soft_eaurc": "the same, beyond the ideal order's",
    "refinement_gap": "confidence less a rejector's accuracy",
}

KINDS = {
    "logits": "logits",
    "probs": "probabilities",
    "top1": "top classes with confidences",
    "classes": "predicted classes only",
    "outcomes": "confidences with their outcomes",
}
