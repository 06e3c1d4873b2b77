kind: numbers
