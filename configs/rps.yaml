# Rock-paper-scissors with exact responses; env.actions sets its size.
env: matrix_rps
metasolver: nash
oracle: exact
iterations: 10
