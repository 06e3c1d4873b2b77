name: argmax
