# How far it goes beyond what the data did
defaults: [shared/base]
agent.expectile: [0.6, 0.7, 0.8, 0.9]
agent.advantage_weight: log(0.5, 20)
