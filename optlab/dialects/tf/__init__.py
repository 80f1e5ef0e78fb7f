"""TensorFlow's training ops."""
