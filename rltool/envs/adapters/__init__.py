"""An adapter for each interface that an env may have, to the one batched form."""
