"""Hugging Face's diffusers."""
