# Selects recipe.embedder if that is set; otherwise scratch on a bundled sample, which needs no network,
# and recipe.pretrained_embedder on other data.
kind: auto
