"""The zoo's files, which `lpn_tf.zoo` finds through this package."""
