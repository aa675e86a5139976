"""Results published for `vgg16_bn` in A. Singh, A. Bay and A. Mirabile, Unified Evaluation of
Neural Network Calibration & Refinement (poster), by data set and method.
"""

METRICS = ("accuracy", "ece", "auroc")
# Percentages, each with its spread.
RESULTS = {
    ("cifar100", "cross_entropy"): ((72.07, 0.2), (19.12, 0.13), (85.18, 0.21)),
    ("cifar100", "entropy"): ((72.4, 0.19), (16.8, 0.1), (85.19, 0.3)),
    ("cifar100", "mixup"): ((73.12, 0.18), (6.87, 1.81), (82.96, 0.27)),
    ("cifar100", "label_smoothing"): ((72.92, 0.43), (5.76, 0.56), (81.49, 0.27)),
    ("cifar100", "confidnet"): ((72.07, 0.2), (13.95, 2.7), (86.0, 0.18)),
    ("cifar100", "crl"): ((71.5, 0.2), (12.5, 1.1), (88.11, 0.16)),
    ("cifar10", "cross_entropy"): ((92.96, 0.2), (5.38, 0.15), (92.5, 0.01)),
    ("cifar10", "entropy"): ((93.23, 0.01), (4.41, 0.07), (92.11, 0.4)),
    ("cifar10", "mixup"): ((93.46, 0.18), (4.16, 1.2), (86.72, 0.8)),
    ("cifar10", "label_smoothing"): ((93.07, 0.2), (7.4, 0.18), (82.36, 1.23)),
    ("cifar10", "confidnet"): ((92.96, 0.2), (4.1, 0.2), (92.55, 0.1)),
    ("cifar10", "crl"): ((93.05, 0.37), (1.87, 0.21), (92.59, 0.42)),
    ("stl10", "cross_entropy"): ((81.61, 0.2), (11.55, 0.19), (85.53, 0.7)),
    ("stl10", "entropy"): ((82.38, 0.29), (9.6, 0.41), (86.57, 0.16)),
    ("stl10", "mixup"): ((82.94, 0.08), (3.46, 0.33), (85.9, 0.14)),
    ("stl10", "label_smoothing"): ((81.99, 0.45), (5.64, 0.02), (85.13, 0.3)),
    ("stl10", "confidnet"): ((81.61, 0.2), (9.23, 1.02), (86.64, 0.4)),
    ("stl10", "crl"): ((79.5, 0.4), (6.34, 1.19), (85.29, 0.68)),
}
