zones:
  dust: {s: [14, 17], grip: 0.8}
  pit: {s: [44, 2], v_max: 3}
