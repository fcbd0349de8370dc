"""Linear Gaussian state-space models, whose density is the Kalman filter's."""
