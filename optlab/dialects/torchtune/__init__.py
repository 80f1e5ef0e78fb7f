"""The scheduler that torchtune's recipes use."""
