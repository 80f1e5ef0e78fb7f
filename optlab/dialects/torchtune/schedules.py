"""torchtune's one scheduler is transformers' cosine under another path."""

from optlab.dialects.transformers.schedules import cosine
from optlab.specs.registry import dialect

dialect("torchtune.training.lr_schedulers.get_cosine_schedule_with_warmup")(cosine)
