"""Files as people save them, and files past the limits."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import optlab
from configs.tables import rows
from optlab.configs.documents import MAX_NESTING, MAX_VALUES
from optlab.specs.sources import MAX_FILE_BYTES

YAML = "learning_rate: 2e-1\nmax_steps: 100\n"
JSON = json.dumps({"learning_rate": 0.2, "max_steps": 100}, indent="\t")
TOML = "learning_rate = 0.2\nmax_steps = 100\n"
ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


def saved(folder, name, content):
    (file := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return file


@rows(
    ("name", "content"),
    {
        "yaml-from-notepad": ("a.yaml", "\ufeff" + YAML.replace("\n", "\r\n")),
        "yaml-utf-16": ("a.yml", YAML.encode("utf-16")),
        "yaml-capitals-and-comments": ("A.YAML", f"# Run 7\n---\n\n{YAML}\n\nwarmup_steps:\n"),
        "yaml-merge": ("a.yaml", "base: &b {learning_rate: 9, max_steps: 100}\n<<: *b\nlearning_rate: 0.2\n"),
        "yaml-tags": ("a.yaml", YAML + "size: !!python/tuple [1, 2]\nrun: !!python/object/apply:os.abort []\n"),
        "yaml-template-elsewhere": ("a.yaml", YAML + "output_dir: {{ out }}\nday: 2026-13-45\n"),
        "json-with-mark": ("a.json", "\ufeff" + JSON),
        "json-utf-16": ("a.json", JSON.encode("utf-16")),
        "toml-with-mark": ("a.toml", "\ufeff" + TOML),
        "no-suffix": ("config", JSON),
    },
)
def test_same_rate(name, content, tmp_path):
    assert optlab.schedule(saved(tmp_path, name, content))(50) == 0.1


@rows(
    "text",
    {
        "yaml": YAML,
        "json": JSON,
        "call": "TrainingArguments(\n    learning_rate=0.2,\n    max_steps=100,\n)\n",
        "mmengine": "optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1))\n",
    },
)
def test_text_and_standard_input(text, cli_json):
    assert optlab.schedule(text)(50) == 0.1
    assert cli_json("schedule", "table", "-", "--at", 50, input=text)["schedules"][0]["lr"] == [0.1]


@rows(
    ("name", "content", "message"),
    {
        "place-of-a-value": ("a.yaml", YAML + "warmup_ratio: 5\n", r"a\.yaml:3: warmup_ratio is 5"),
        "decimal-comma": ("a.yaml", YAML.replace("2e-1", "0,2"), r"a\.yaml:1: learning_rate is '0,2'"),
        "repeated-yaml": ("a.yaml", YAML + "max_steps: 5\n", r"a\.yaml:3: the key max_steps is given twice"),
        "repeated-json": ("a.json", '{"max_steps": 1, "max_steps": 2}', "given twice"),
        "trailing-comma": ("a.json", '{"max_steps": 1,\n}', r"a\.json:1: this is not valid JSON"),
        "tab": ("a.yaml", "a:\n\tb: 1\n", r"a\.yaml:2: this is not valid YAML.*with a tab"),
        "no-break-space": ("a.yaml", YAML.replace(" ", "\xa0", 1), "Line 1 has a no-break space"),
        "fence": ("a.toml", f"```\n{TOML}```", "Line 1 is a Markdown fence"),
        "comment": ("a.json", "// mine\n" + JSON, "Line 1 is a // comment"),
        "two-documents": ("a.yaml", f"{YAML}---\n{YAML}", "single document"),
        "latin-1": ("a.yaml", ("# é\n" + YAML).encode("latin-1"), "UTF-8"),
        "empty": ("a.yaml", "", "no keys"),
        "aliases": ("a.yaml", YAML + ALIASES, f"{MAX_VALUES:,} values"),
        "alias-inside-itself": ("a.yaml", "a: &a [*a]\n", f"{MAX_VALUES:,} values"),
        "deep-yaml": ("a.yaml", "a: " + "[" * 100_000, "deep|depth"),
        "deep-json": ("a.json", '{"a":' * 100 + "1" + "}" * 100, f"{MAX_NESTING} deep"),
        "wide-json": ("a.json", json.dumps({"a": [0] * MAX_VALUES}), f"{MAX_VALUES:,} values"),
        "large": ("a.yaml", "#" * (MAX_FILE_BYTES + 1), "2 MiB"),
        "long-number": ("a.yaml", "max_steps: 9\nlearning_rate: " + "1:" * 100_000 + "1", "must be a number"),
    },
)
def test_refusal(name, content, message, tmp_path):
    with pytest.raises(optlab.SpecError, match=message):
        optlab.schedule(saved(tmp_path, name, content))


def test_a_mapping_that_holds_itself():
    config = {"max_steps": 9}
    config["again"] = config
    with pytest.raises(optlab.SpecError, match="deep"):
        optlab.schedule(config)


KEYS = """learning_rate max_steps warmup_steps lr_scheduler_type lr_scheduler_kwargs optim optim_args deepspeed
scheduler optimizer lr_scheduler type params lr base_model finetuning_type _target_ _component_ class_path
init_args class_name config trainer optimizer_config param_scheduler optim_wrapper train_cfg max_epochs
epochs defaults"""
WORDS = ["auto", "cosine", "SGD", "WarmupLR", "StepLR", "torch.optim.Adam", "${lr}", "${", "???", ""]
SCALARS = st.sampled_from([None, True, 0, 1, -1, 0.5, 1e308, float("nan"), *WORDS])
BLOCKS = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
)


@given(st.dictionaries(st.sampled_from(KEYS.split()), BLOCKS, min_size=1))
def test_any_config_gives_a_value_or_a_spec_error(config):
    for build, kind in ((optlab.schedule, optlab.Schedule), (optlab.optimizer, optlab.Optimizer)):
        try:
            built = build(config, dataset_size=100)
        except optlab.SpecError:
            continue
        assert isinstance(built, kind)
