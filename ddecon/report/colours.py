"""Colours that colour-blind readers can tell apart: Okabe and Ito's, and scales of lightness."""

INK, GREY, FAINT, WHITE = "#1f2933", "#8792a0", "#d3d9e0", "#ffffff"
BLUE, ORANGE, RED, PURPLE = "#0072b2", "#e69f00", "#d55e00", "#b4558b"
PALE_BLUE, PALE_RED = "#c3e0f3", "#fbd3b4"
BEFORE, AFTER = ORANGE, BLUE

#: The pairs that are hardest to tell apart come last, and get different symbols.
CATEGORIES = (BLUE, ORANGE, INK, "#56b4e9", "#cc79a7", "#009e73", RED)
#: From low to high.
ORDERED = ("#e8b923", "#4aa784", "#2f6f9f", "#3b1f5e")
#: From few points to many.
DENSITIES = ("#c3cad3", "#98a2af", "#65707f")
STRENGTHS = ("#f4f7fa", "#dcebf6", "#b5d6ed", "#72afd8", "#1a69a4", "#063058")
#: From negative to positive.
SIGNED = ("#0b4f86", "#2f7fb8", "#72afd8", "#c3e0f3", "#f7f7f7", "#fbd3b4", "#f0a066", "#d55e00", "#8f3c00")
