# Trade Comm with 3 items: JPSRO with exact responses, to the CCE of maximum welfare.
env: {name: trade_comm, num_items: 3}
metasolver: {name: cce, objective: welfare}
oracle: {name: exact, ties: welfare}
iterations: 100
