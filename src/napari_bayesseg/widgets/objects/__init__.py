"""The Objects widget: `widget` reads the controls and shows what `job` computes."""
