# How fast and how closely it fits the data
agent.learning_rate: log(1e-4, 1e-2)
agent.batch_size: [64, 128, 256]
agent.weight_decay: [0.0, 0.01, 0.1, 1.0]
