"""Installs vivit-tackle, with the top-level configs/ as vivit_tackle.configs."""

from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
TRAINING_REQUIREMENTS = [
    requirement
    for line in (ROOT / "training-requirements.txt").read_text(encoding="utf-8").splitlines()
    if (requirement := line.partition("#")[0].strip())
]

setup(
    name="vivit-tackle",
    version="0.4.0",
    description="Flags head-first tackles in American football drill videos with a ViViT.",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    # ai-edge-litert, array-record, grain and dm-tree have no build for 3.15.
    python_requires=">=3.14,<3.15",
    packages=sorted({*find_packages(include=["vivit_tackle*"]), "vivit_tackle.configs"}),
    package_dir={"vivit_tackle": "vivit_tackle", "vivit_tackle.configs": "configs"},
    package_data={
        "vivit_tackle": ["*.pyi"],
        "vivit_tackle.library": ["*.sql"],
        "vivit_tackle.reporting": ["*.html"],
        "vivit_tackle.review": ["static/*"],
    },
    install_requires=[
        "absl-py>=2.5",
        "ai-edge-litert>=2.5",
        "av>=19.2",
        "backports-strenum<1.3",  # ai-edge-litert's. pip refuses 1.3 on this Python, and uv would choose it.
        "cachetools>=8",
        "charset-normalizer>=3.5",
        "filelock>=4.8",
        "flask>=3.1",
        "flatbuffers>=26.12",
        "flax>=0.12.13",
        "huggingface-hub>=2.10",
        "humanize>=4.17",
        "jax>=0.12.2",
        "jaxtyping>=0.3.11",
        "jinja2>=3.1.6",
        "joblib>=1.6",
        "lazy-loader>=0.6",
        "matplotlib>=3.11",
        "ml-collections>=1.1",
        "ml-dtypes>=0.7",
        "msgspec>=0.23",
        "numpy>=2.6",
        "opencv-python-headless>=4.12",  # 5.1 has no build for macOS 14
        "openpyxl>=3.1.5",
        "optax>=0.2.9",
        'orbax-checkpoint>=0.12.14; platform_system != "Windows"',
        # 0.11.33 needs uvloop, which has no Windows build. Later ones hold paths that are too long for Windows.
        'orbax-checkpoint==0.11.32; platform_system == "Windows"',
        "pip>=26.2",  # it fetches the pose network, and an environment that uv made has none
        "platformdirs>=4.17",
        "psutil>=7.2",
        "python-dateutil>=4",
        "requests>=2.34",
        "safetensors>=0.8",
        "scikit-learn>=1.10",
        "scipy>=1.18",
        "smart-open>=11",
        "tenacity>=9.3",
        "threadpoolctl>=3.8",
        "tqdm>=4.70",
        "urllib3>=2.8",
        "waitress>=3.1",
        # ArrayRecord has no Windows build, and the others are of no use without it.
        *(f'{requirement}; platform_system != "Windows"' for requirement in TRAINING_REQUIREMENTS),
    ],
    extras_require={
        "cuda": ["jax[cuda13]>=0.12.2"],
        "cuda12": ["jax[cuda12]>=0.12.2"],
        "tpu": ["jax[tpu]>=0.12.2"],
        # Playwright 1.65 sends emulation.setMediaFeaturesOverride, which Firefox 157 and ESR 153 reject.
        "test": ["hypothesis>=6.187", "playwright>=1.64,<1.65", "pytest>=9.2", "pytest-xdist>=3.9"],
        "benchmark": ["playwright>=1.64", "torch>=2.16", "transformers>=5.27"],
        "lint": [
            "mypy",
            "ruff",
            *(f"types-{name}" for name in ("cachetools", "openpyxl", "requests", "tqdm", "waitress")),
        ],
    },
    entry_points={"console_scripts": ["vivit-tackle = vivit_tackle.cli.main:main"]},
)
