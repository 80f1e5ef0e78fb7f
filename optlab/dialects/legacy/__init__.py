"""The legacy optimizers of Keras 2, `tf_keras.optimizers.legacy`."""
