schema: deckhand/Passphrase/v1
metadata:
  name: word
  layeringDefinition: {layer: site}
data: open-sesame
