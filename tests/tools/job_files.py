"""Job files for `databake k8s attach`, with PyYAML as the judge of what they mean.

job_files.py make FOLDER     one file for each kind of job, named after the CRD that it needs
job_files.py json FILE       its documents, one on a line
job_files.py pods            of the objects on stdin, as kubectl prints them: each pod spec or patch, one on a line
job_files.py try FIRST LAST  attaches to a random file for each seed, and checks the results
"""

import copy
import json
import pathlib
import random
import subprocess
import sys

import yaml

OLD, NEW = ("127.0.0.1:1/coco:v1@sha256:" + digit * 64 for digit in "ab")
KUBEFLOW = {
    "PyTorchJob": ("pytorchjobs-v1.9.3", "pytorchReplicaSpecs", "pytorch"),
    "TFJob": ("tfjobs", "tfReplicaSpecs", "tensorflow"),
    "XGBoostJob": ("xgboostjobs", "xgbReplicaSpecs", "xgboost"),
    "PaddleJob": ("paddlejobs", "paddleReplicaSpecs", "paddle"),
    "JAXJob": ("jaxjobs", "jaxReplicaSpecs", "jax"),
    "MXJob": ("mxjobs", "mxReplicaSpecs", "mxnet"),
    "MPIJob": ("mpijobs", "mpiReplicaSpecs", "mpi"),
}
TEXTS = ["on", "1e3", "a: b", "$(X)", "0644", "数据 😀", "# no", "two\nlines\n", "kept\n\n", "it's", "", "- x", "null"]


def resource(version, kind, spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": kind.lower()}, "spec": spec}


def jobs(template):
    """Yields (CRD, object). template(NAME) makes a pod template with a container of that name."""

    def finite(name="main"):
        pod = template(name)
        pod["spec"]["restartPolicy"] = "Never"
        return pod

    yield "core", resource("v1", "Pod", template("main")["spec"])
    yield "core", resource("batch/v1", "Job", {"template": finite()})
    cron = {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": finite()}}}
    yield "core", resource("batch/v1", "CronJob", cron)
    for kind in "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet":
        pod = {"metadata": {"labels": {"app": "x"}}, **template("main")}
        yield "core", resource("apps/v1", kind, {"selector": {"matchLabels": {"app": "x"}}, "template": pod})
    replicated = [{"name": name, "template": {"spec": {"template": finite()}}} for name in ("leader", "workers")]
    yield "jobsets", resource("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": replicated})
    tasks = [{"name": name, "replicas": 1, "template": finite()} for name in ("master", "worker")]
    yield "volcano", resource("batch.volcano.sh/v1alpha1", "Job", {"tasks": tasks})
    for kind, field in ("RayCluster", None), ("RayJob", "rayClusterSpec"), ("RayService", "rayClusterConfig"):
        workers = [{"groupName": "gpu", "template": template("ray")}]
        cluster = {"headGroupSpec": {"template": template("ray")}, "workerGroupSpecs": workers}
        yield "ray", resource("ray.io/v1", kind, {field: cluster} if field else cluster)
    for kind, (crd, field, name) in KUBEFLOW.items():
        replicas = {role: {"replicas": 1, "template": template(name)} for role in ("Master", "Worker")}
        yield crd, resource("kubeflow.org/v1", kind, {field: replicas})


def make(folder):
    def template(name):
        return {"spec": {"containers": [{"name": name, "image": "busybox"}]}}

    for crd, job in jobs(template):
        with open(pathlib.Path(folder, crd + ".yaml"), "a") as file:
            yaml.safe_dump(job, file, explicit_start=True, sort_keys=False)


def pod_specs(value):
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from pod_specs(item) if key != "managedFields" else ()


def load(data):
    """The pure parser: the other one is libyaml, which databake uses too. JSON is read as JSON."""
    if data.startswith(b"{"):
        return [json.loads(data)]
    return json.loads(json.dumps([document for document in yaml.safe_load_all(data) if document is not None]))


class Writer:
    """Writes YAML in a mix of the styles that people use. Equal values may become aliases and merges."""

    def __init__(self, dice):
        self.dice = dice
        self.step, self.dash = dice.choice([2, 2, 3, 4]), dice.choice([0, 2])
        self.flow, self.alias = dice.choice([0, 0, 0.15]), dice.choice([0, 0, 0.8])
        self.anchors, self.count = {}, 0

    def chance(self, odds):
        return self.dice.random() < odds

    def comment(self):
        self.count += 1
        return f"  # é{self.count}: [x" if self.chance(0.15) else ""

    def scalar(self, value):
        if isinstance(value, str) and value.isalpha() and value not in TEXTS and self.chance(0.8):
            return value
        if isinstance(value, str) and "\n" not in value and self.chance(0.5):
            return "'" + value.replace("'", "''") + "'"
        return json.dumps(value, ensure_ascii=False)

    def in_flow(self, value, column):
        if not isinstance(value, (dict, list)):
            return self.scalar(value)
        if isinstance(value, dict):
            items, marks = [f"{key}: {self.in_flow(item, column + 2)}" for key, item in value.items()], "{}"
        else:
            items, marks = [self.in_flow(item, column + 2) for item in value], "[]"
        if not items or self.chance(0.6):
            return marks[0] + ", ".join(items) + marks[1]
        commas = [","] * (len(items) - 1) + [self.dice.choice(["", ","])]
        lines = [f"\n{' ' * (column + 2)}{item}{comma}{self.comment()}" for item, comma in zip(items, commas)]
        return marks[0] + "".join(lines) + "\n" + " " * (column + 1) + marks[1]

    def lines(self, value, column):
        margin = " " * column
        if isinstance(value, list):
            return "".join(f"{margin}-{self.value(item, column, True)}" for item in value)
        text, own = "", dict(value)
        for name, base in self.anchors.items():
            if isinstance(base, dict) and base.keys() == value.keys() and self.chance(self.alias):
                text, own = f"{margin}<<: *{name}\n", {key: item for key, item in value.items() if base[key] != item}
                break
        for key, item in own.items():
            text += f"{margin}{key}:{self.value(item, column, False)}"
            if not str(item).rstrip("'}]").endswith(("\n", "\\n")):
                text += self.dice.choice([""] * 9 + ["\n", f"{margin}# note\n", "# left\n", f"{margin}    # deep\n"])
        return text

    def value(self, value, column, after_dash):
        if isinstance(value, str) and value.endswith("\n"):
            body = "".join(f"{' ' * (column + 2)}{line}\n" if line else "\n" for line in value[:-1].split("\n"))
            return f" |{'+' if value.endswith(chr(10) * 2) else ''}\n{body}"
        if value is None or not isinstance(value, (dict, list)):
            return ("" if value is None and self.chance(0.5) else " " + self.scalar(value)) + self.comment() + "\n"
        for name, base in self.anchors.items():
            if base == value and self.chance(self.alias):
                return f" *{name}{self.comment()}\n"
        self.count += 1
        name = f"a{self.count}" if self.chance(self.alias / 2) else ""
        head = f" &{name}" if name else ""
        inner = column + (2 if after_dash else self.dash if isinstance(value, list) else self.step)
        if not value or self.chance(self.flow):
            text = f"{head} {self.in_flow(value, column)}{self.comment()}\n"
        elif after_dash and not name:
            text = " " + self.lines(value, inner).lstrip(" ")
        else:
            text = f"{head}{self.comment()}\n{self.lines(value, inner)}"
        if name:
            self.anchors[name] = value
        return text


def random_job(dice):
    def shuffled(fields):
        present = [pair for pair in fields.items() if pair[1] != "absent"]
        return dict(dice.sample(present, len(present)))

    def container(name):
        mounts = dice.choice(["absent", "absent", None, [], [{"name": "shm", "mountPath": "/dev/shm"}]])
        return shuffled({"name": name, "image": "busybox", "args": dice.sample(TEXTS, 2), "volumeMounts": mounts})

    def template(name):
        if made and dice.random() < 0.5:
            pod = copy.deepcopy(made[-1])
            if pod["spec"]["containers"][0]["name"] == name:
                return pod
        first = container(name)
        spec = {
            "containers": [first] + [{**first, "name": "logs"}] * dice.randrange(2),
            "initContainers": dice.choice(["absent", "absent", [{**first, "name": "prepare"}]]),
            "volumes": dice.choice(["absent", "absent", None, [], [{"name": "shm", "emptyDir": {}}]]),
        }
        made.append({"spec": shuffled(spec)})
        return copy.deepcopy(made[-1])

    made = []
    return dice.choice([job for _, job in jobs(template)])


def random_file(dice):
    """Returns the bytes, their encoding, and whether they have aliases."""
    documents = [random_job(dice) for _ in range(dice.choice([1, 1, 2]))]
    documents.insert(dice.randrange(2), {"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": dice.choice(TEXTS)}})
    if dice.random() < 0.2:
        listed = {"apiVersion": "v1", "kind": "List", "items": documents}
        return json.dumps(listed, indent=dice.choice([None, 2, 4, "\t"])).encode(), "utf-8", False
    writer, parts = Writer(dice), []
    for document in documents:
        writer.anchors = {}
        parts.append(writer.lines(document, 0))
    text = dice.choice(["", "---\n", "# title\n"]) + "---\n".join(parts)
    text = text.removesuffix(dice.choice(["", "\n"])).replace("\n", dice.choice(["\n", "\n", "\r\n"]))
    encoding = dice.choice(["utf-8"] * 4 + ["utf-16-le", "utf-16-be"])
    mark = "\ufeff" if encoding != "utf-8" or dice.random() < 0.2 else ""
    return (mark + text).encode(encoding), encoding, writer.alias > 0


def expected(documents, reference):
    documents = copy.deepcopy(documents)
    operators_own = {name for _, _, name in KUBEFLOW.values()} - {"mpi"} | {"ray"}
    for spec in pod_specs(documents):
        volume = {"name": "dataset", "image": {"reference": reference, "pullPolicy": "IfNotPresent"}}
        spec["volumes"] = (spec.get("volumes") or []) + [volume]
        for container in [each for each in spec["containers"] if each["name"] in operators_own] or spec["containers"]:
            mount = {"name": "dataset", "mountPath": "/data", "readOnly": True}
            container["volumeMounts"] = (container.get("volumeMounts") or []) + [mount]
    return documents


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def attach(data, *arguments):
    result = subprocess.run(["databake", "k8s", "attach", "-f", "-", *arguments], input=data, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def check(data, encoding, aliases):
    wanted = without_nulls(expected(load(data), OLD))
    plain = attach(data, OLD)
    before, after = data.decode(encoding), plain.decode(encoding)
    assert without_nulls(load(plain)) == wanted, "the result means something else"
    assert ("\r" in before) == ("\r" in after) and after.count("\r") in (0, after.count("\n")), "mixed line ends"
    assert all(line[line.index("# é") :] in after for line in before.splitlines() if "# é" in line), "lost a comment"
    if not aliases:
        rest = iter(after)
        kept = before.replace(" []", "").replace(" null", "")
        assert all(character in rest for character in kept), "more than insertions"
    assert attach(plain, NEW).decode(encoding) == after.replace(OLD, NEW), "an update changed more than the digest"

    lazy = attach(plain, OLD, "--lazy")
    assert all(spec["initContainers"][0]["name"] == "dataset-mount" for spec in pod_specs(load(lazy)))
    back = attach(lazy, OLD)
    assert back == plain if not aliases else without_nulls(load(back)) == wanted, "the sidecar left something behind"

    csi = attach(lazy, OLD, "--csi", "--writable")
    assert all(spec["volumes"][-1]["csi"]["driver"] == "databake.io" for spec in pod_specs(load(csi)))
    assert without_nulls(load(attach(csi, OLD))) == wanted, "the node driver's volume left something behind"


def try_seeds(first, last):
    for seed in range(int(first), int(last) + 1):
        data, encoding, aliases = random_file(random.Random(seed))
        try:
            check(data, encoding, aliases)
        except AssertionError as error:
            sys.exit(f"{data.decode(encoding)}\nseed {seed}: {error}")


def print_json(path):
    for document in load(pathlib.Path(path).read_bytes()):
        print(json.dumps(document))


def print_pods():
    for line in sys.stdin:
        for spec in pod_specs(json.loads(line)):
            print(json.dumps(spec))


if __name__ == "__main__":
    {"make": make, "json": print_json, "pods": print_pods, "try": try_seeds}[sys.argv[1]](*sys.argv[2:])
