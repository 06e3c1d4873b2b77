name: viterbi
