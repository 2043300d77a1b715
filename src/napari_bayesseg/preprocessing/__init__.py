"""From recorded values to what the classes describe: colour, noise, light and features."""
