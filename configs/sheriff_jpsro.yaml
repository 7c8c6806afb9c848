# Sheriff: JPSRO with exact responses, to the CCE of maximum welfare.
env:
  name: sheriff
  item_penalty: 1.0
  item_value: 5.0
  max_bribe: 2
  max_items: 10
  num_rounds: 2
  sheriff_penalty: 1.0
metasolver: cce
eval_metasolver: {name: cce, objective: welfare}
oracle: exact
iterations: 40
