"""Results published in A. Manjiyani, On Confidence, Agreement and Calibration of Deep Ensembles
(MSc thesis, University of Ottawa, 2024), by network and data set. `svhn` is 5% of its train set.
"""

ACCURACY_METHODS = ("baseline", "opt_ls", "agls", "best_agls")
# Percentages, each with its spread.
ACCURACY = {
    ("resnet18", "cifar10"): ((85.8, 0.93), (87.25, 0.07), (89.57, 0.22), (89.87, 0.17)),
    ("resnet18", "svhn"): ((86.32, 0.19), (86.77, 0.16), (87.27, 0.27), (87.73, 0.07)),
    ("resnet18", "cifar100"): ((62.19, 0.74), (65.02, 0.25), (65.62, 0.33), (65.73, 0.16)),
    ("wrn22_2", "cifar10"): ((89.44, 0.11), (89.58, 0.1), (91.27, 0.15), (91.54, 0.08)),
    ("wrn22_2", "svhn"): ((90.7, 0.33), (90.56, 0.18), (91.22, 0.27), (91.75, 0.17)),
    ("wrn22_2", "cifar100"): ((66.59, 0.17), (66.19, 0.22), (66.79, 0.36), (67.85, 0.16)),
    ("vgg16_bn", "cifar10"): ((88.37, 0.25), (89.67, 0.07), (90.77, 0.11), (91.12, 0.08)),
    ("vgg16_bn", "svhn"): ((86.89, 0.82), (87.66, 0.4), (88.07, 0.44), (88.2, 0.43)),
    ("vgg16_bn", "cifar100"): ((62.2, 0.52), (65.08, 0.25), (66.36, 0.5), (66.88, 0.32)),
}

ECCE_METHODS = ("baseline", "agls", "best_agls")
ECCE = {
    ("resnet18", "cifar10"): (0.0731, 0.0532, 0.0317),
    ("resnet18", "svhn"): (0.0723, 0.0485, 0.0458),
    ("resnet18", "cifar100"): (0.1449, 0.0183, 0.0183),
    ("wrn22_2", "cifar10"): (0.0545, 0.045, 0.0438),
    ("wrn22_2", "svhn"): (0.0441, 0.0281, 0.0118),
    ("wrn22_2", "cifar100"): (0.1388, 0.1353, 0.018),
    ("vgg16_bn", "cifar10"): (0.0559, 0.0517, 0.0379),
    ("vgg16_bn", "svhn"): (0.0683, 0.0515, 0.0333),
    ("vgg16_bn", "cifar100"): (0.1679, 0.0747, 0.0707),
}

MARGINS = (0.1, 0.05, 0.025)
# The thesis's test of the generalised disagreement equality, at each margin.
P_VALUES = {
    ("resnet18", "cifar10", "all_diff"): (4.1e-11, 4.93e-07, 0.0007),
    ("resnet18", "cifar10", "diff_data"): (1.81e-10, 1.78e-06, 0.0018),
    ("resnet18", "cifar10", "diff_order"): (6.83e-06, 0.0042, 0.1135),
    ("resnet18", "cifar10", "diff_init"): (2.74e-06, 0.0024, 0.0891),
    ("resnet18", "svhn", "all_diff"): (3.05e-13, 5.83e-09, 3.08e-05),
    ("resnet18", "svhn", "diff_data"): (1.18e-13, 2.4e-09, 1.52e-05),
    ("resnet18", "svhn", "diff_order"): (0.0007, 0.0529, 0.31),
    ("resnet18", "svhn", "diff_init"): (0.0035, 0.1045, 0.4012),
    ("resnet18", "cifar100", "all_diff"): (3.27e-15, 7.95e-11, 8.77e-07),
    ("resnet18", "cifar100", "diff_data"): (3.34e-14, 7.29e-10, 5.74e-06),
    ("resnet18", "cifar100", "diff_order"): (1.16e-05, 0.0058, 0.1296),
    ("resnet18", "cifar100", "diff_init"): (3.37e-05, 0.0107, 0.1663),
    ("wrn22_2", "cifar10", "all_diff"): (4.15e-11, 4.98e-07, 0.0008),
    ("wrn22_2", "cifar10", "diff_data"): (3.57e-11, 4.37e-07, 0.0007),
    ("wrn22_2", "cifar10", "diff_order"): (3.7e-10, 3.26e-06, 0.0027),
    ("wrn22_2", "cifar10", "diff_init"): (5.63e-12, 8.44e-08, 0.0002),
    ("wrn22_2", "svhn", "all_diff"): (5.01e-12, 7.6e-08, 0.0002),
    ("wrn22_2", "svhn", "diff_data"): (1.51e-11, 2.04e-07, 0.0004),
    ("wrn22_2", "svhn", "diff_order"): (8.15e-05, 0.0173, 0.2012),
    ("wrn22_2", "svhn", "diff_init"): (0.0003, 0.0334, 0.26),
    ("wrn22_2", "cifar100", "all_diff"): (6.02e-15, 1.42e-10, 1.45e-06),
    ("wrn22_2", "cifar100", "diff_data"): (3.67e-16, 9.62e-12, 1.36e-07),
    ("wrn22_2", "cifar100", "diff_order"): (6e-13, 1.09e-08, 5.02e-05),
    ("wrn22_2", "cifar100", "diff_init"): (1.99e-12, 3.29e-08, 0.0001),
    ("vgg16_bn", "cifar10", "all_diff"): (1.88e-11, 2.48e-07, 0.0004),
    ("vgg16_bn", "cifar10", "diff_data"): (1.24e-11, 1.71e-07, 0.0003),
    ("vgg16_bn", "cifar10", "diff_order"): (6.14e-10, 4.98e-06, 0.0035),
    ("vgg16_bn", "cifar10", "diff_init"): (1.05e-10, 1.12e-06, 0.0013),
    ("vgg16_bn", "svhn", "all_diff"): (5.86e-09, 3.09e-05, 0.0102),
    ("vgg16_bn", "svhn", "diff_data"): (8.66e-09, 4.19e-05, 0.0121),
    ("vgg16_bn", "svhn", "diff_order"): (1.17e-05, 0.0059, 0.1298),
    ("vgg16_bn", "svhn", "diff_init"): (0.0001, 0.0197, 0.2115),
    ("vgg16_bn", "cifar100", "all_diff"): (1.09e-14, 2.52e-10, 2.36e-06),
    ("vgg16_bn", "cifar100", "diff_data"): (1.57e-14, 3.57e-10, 3.16e-06),
    ("vgg16_bn", "cifar100", "diff_order"): (2e-13, 3.93e-09, 2.25e-05),
    ("vgg16_bn", "cifar100", "diff_init"): (5.16e-13, 9.49e-09, 4.51e-05),
}
