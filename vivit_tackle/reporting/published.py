"""The scores that the paper's authors report on their 733 tackles (arXiv 2604.01318 and 2609.35562)."""

METRICS = ("accuracy", "risky_precision", "risky_recall", "risky_f1", "safe_recall")

# C3D is the earlier model of Nafi et al., scored on 178 clips.
SCORES = {
    "C3D": (0.711, 0.538, 0.583, 0.560, 0.769),
    "run_orig": (0.660, 0.522, 0.545, 0.530, 0.724),
    "run_00": (0.679, 0.547, 0.537, 0.540, 0.757),
    "run_15": (0.669, 0.535, 0.667, 0.588, 0.670),
}
