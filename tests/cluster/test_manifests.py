"""What can be checked of the manifests and of the manual's commands, without Kubernetes or Slurm."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from bevinstructor.recipes import load_config

ROOT = Path(__file__).parents[2]
JOBS = ROOT / "ray_jobs"
RAYJOB = YAML(typ="safe").load(JOBS / "kuberay.yaml")["spec"]
ENVIRONMENT = YAML(typ="safe").load(JOBS / "runtime_env.yaml")


def training_in(text):
    """The settings of the one training that a command or a file's comment starts."""
    (words,) = re.findall(r"(?:train\.py|slurm\.sh train) (.*)", text)
    recipe, *overrides = words.split()
    return load_config(recipe, overrides)


def test_ray_accepts_the_runtime_environment_and_kuberay_has_the_same():
    # In a process of its own, since Ray reads its settings when it is first imported.
    parse = f"from ray.runtime_env import RuntimeEnv; print(*RuntimeEnv(**{ENVIRONMENT}).pip_config()['packages'])"
    assert subprocess.check_output([sys.executable, "-c", parse], text=True).split() == ENVIRONMENT["pip"]
    assert ENVIRONMENT.items() <= YAML(typ="safe").load(RAYJOB["runtimeEnvYAML"]).items()


def test_the_rayjob_resumes_on_a_gpu_for_each_worker():
    config, cluster = training_in(RAYJOB["entrypoint"]), RAYJOB["rayClusterSpec"]
    (group,) = cluster["workerGroupSpecs"]
    (container,) = group["template"]["spec"]["containers"]
    assert config.workers == group["replicas"] * int(container["resources"]["limits"]["nvidia.com/gpu"])
    assert config.resume and cluster["authOptions"] == {"mode": "token"}


def test_every_pod_has_the_clusters_ray_and_the_shared_folder():
    config, cluster = training_in(RAYJOB["entrypoint"]), RAYJOB["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    for pod in [RAYJOB["submitterPodTemplate"], *(group["template"] for group in groups)]:
        (container,) = pod["spec"]["containers"]
        (mount,) = container["volumeMounts"]
        assert f":{cluster['rayVersion']}-" in container["image"]
        assert mount["name"] in {volume["name"] for volume in pod["spec"]["volumes"]}
        assert config.data.is_relative_to(mount["mountPath"]) and config.out.is_relative_to(mount["mountPath"])


def test_the_slurm_script_asks_for_a_gpu_for_each_worker():
    text = (JOBS / "slurm.sh").read_text()
    asked = dict(re.findall(r"#SBATCH --([\w-]+)=(.*)", text))
    assert training_in(text).workers == int(asked["nodes"]) * int(asked["gpus-per-node"])


@pytest.mark.parametrize("checker", ["bash -n", "shellcheck"])
def test_the_slurm_script_is_sound_shell(checker):
    if not shutil.which(checker.split()[0]):
        pytest.skip(f"{checker} is not installed")
    done = subprocess.run([*checker.split(), JOBS / "slurm.sh"], capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr


def test_the_manuals_trainings_load():
    lines = [line for line in (ROOT / "docs" / "cluster.md").read_text().splitlines() if "data=" in line]
    configs = [training_in(line) for line in lines if re.match(r"ray job .*/train\.py|sbatch", line)]
    assert len(configs) >= 2 and all(config.workers == 8 for config in configs)
