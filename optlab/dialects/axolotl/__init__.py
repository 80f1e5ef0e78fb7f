"""The schedulers that Axolotl adds to those of transformers."""
