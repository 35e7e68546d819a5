# The risk and the attention of one pair of students, below and above α_c.
study: mechanism
alpha: [0.75, 2]
omega: 0.3
seeds: 1
pictures: true
figures: [risk_plane, attention]
