# How far it goes beyond what the data did
defaults: [shared/base]
agent.value_weight: log(0.5, 20)
