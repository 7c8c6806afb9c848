"""The built-in components by role and name. Each is imported only when it is used."""

BUILT_IN = {
    "env": {
        "kuhn_poker": "psro.envs:KuhnPoker",
        "leduc_poker": "psro.envs:LeducPoker",
        "goofspiel": "psro.envs:Goofspiel",
        "liars_dice": "psro.envs:LiarsDice",
        "trade_comm": "psro.envs:TradeComm",
        "sheriff": "psro.envs:Sheriff",
        "blotto": "psro.envs:Blotto",
        "repeated": "psro.envs:RepeatedGame",
        "running_with_scissors": "psro.envs:RunningWithScissors",
        "matrix": "psro.envs:MatrixGame",
        "matrix_rps": "psro.envs:rock_paper_scissors",
        "random_matrix": "psro.envs:random_matrix",
        "mfg_crowd_modelling": "psro.envs:CrowdModelling",
        "mfg_trendsetting": "psro.envs:Trendsetting",
        "mean_field_nfg": "psro.envs:MeanFieldNormalForm",
        "random_markov": "psro.envs:random_markov",
        "random_roles": "psro.envs:random_roles",
        "random_graph": "psro.envs:random_graph",
        "random_blend": "psro.envs:random_blend",
    },
    "method": {
        "psro": "psro.methods.psro:PSRO",
        "anchored": "psro.methods.anchored:Anchored",
        "anytime": "psro.methods.anytime:Anytime",
        "sp_psro": "psro.methods.anytime:SelfPlayPSRO",
        "rectified": "psro.methods.rectified:Rectified",
        "xdo": "psro.methods.tabular:XDO",
        "neupl": "psro.methods.neupl:NeuPL",
        "neupl_jpsro": "psro.methods.neupl_jpsro:NeuPLJPSRO",
        "league": "psro.methods.league:League",
        "fcp": "psro.methods.co_play:CoPlay",
        "brpi": "psro.methods.self_play:BRPI",
        "self_play": "psro.methods.self_play:SelfPlay",
        "mmd": "psro.methods.self_play:MMD",
        "rnad": "psro.methods.self_play:RNaD",
        "nfsp": "psro.methods.self_play:NFSP",
        "ed": "psro.methods.tabular:ExploitabilityDescent",
        "mf_fp": "psro.methods.mean_field.learning:FictitiousPlay",
        "mf_omd": "psro.methods.mean_field.learning:MirrorDescent",
        "mf_psro": "psro.methods.mean_field.psro:MeanFieldPSRO",
        "awesome": "psro.methods.repeated.play:AWESOME",
        "cmles": "psro.methods.repeated.play:CMLeS",
        "repeated_play": "psro.methods.repeated.play:RepeatedPlay",
        "nash_vi": "psro.methods.nash_vi:NashVI",
        "kroles": "psro.methods.structure:KRoles",
        "g3l": "psro.methods.structure:G3L",
        "unstructured": "psro.methods.structure:Unstructured",
    },
    "metasolver": {
        "nash": "psro.metasolvers:Nash",
        "adidas": "psro.metasolvers:ADIDAS",
        "alpharank": "psro.metasolvers:AlphaRank",
        "ce": "psro.metasolvers:CE",
        "cce": "psro.metasolvers:CCE",
        "prd": "psro.metasolvers:PRD",
        "rrd": "psro.metasolvers:RRD",
        "regret_matching": "psro.metasolvers:RegretMatching",
        "fictitious_play": "psro.metasolvers:FictitiousPlay",
        "uniform": "psro.metasolvers:Uniform",
        "last": "psro.metasolvers:Last",
    },
    "oracle": {
        "exact": "psro.oracles.exact:Exact",
        "ppo": "psro.oracles.ppo:PPO",
        "dqn": "psro.oracles.dqn:DQN",
        "pbr": "psro.oracles.preference:PBR",
    },
    "network": {
        "mlp": "psro.oracles:MLP",
        "conv": "psro.oracles:Conv",
        "gru": "psro.oracles:GRU",
        "actor_critic": "psro.oracles.networks:ActorCritic",
    },
    "payoffs": {
        "auto": "psro.payoffs:Auto",
        "exact": "psro.payoffs:Exact",
        "sampled": "psro.payoffs:Sampled",
    },
    "policy": {
        name: f"psro.oracles.scripted:{name}"
        for name in (
            "uniform",
            "lowest",
            "highest",
            "goofspiel_matcher",
            "connect_four_tactician",
            "rock_collector",
            "paper_collector",
            "scissors_collector",
        )
    },
    "learner": {
        name: f"psro.oracles.repeated.{module}:{name}"
        for module, names in {
            "awesome": ("awesome",),
            "cmles": ("cmles",),
            "adaptive": ("fictitious_play", "adversary", "settling"),
            "automata": (
                *("stationary", "always", "nash", "maximin", "minimax", "tit_for_tat"),
                *("tit_for_two_tats", "grim", "pavlov", "random_memory"),
            ),
        }.items()
        for name in names
    },
    "rating": {
        "nash": "psro.metasolvers.ratings:nash_average",
        "alpharank": "psro.metasolvers.ratings:alpharank",
        "elo": "psro.metasolvers.ratings:elo",
        "cce": "psro.metasolvers.ratings:payoff_ratings",
        "transitive": "psro.metasolvers.ratings:transitive",
        "clusters": "psro.metasolvers.ratings:clusters",
    },
}
# What `psro.load` gives for a standalone method, by the `kind` that its run records.
ANSWERS = {
    "mean_field": "psro.methods.mean_field.answer:MeanFieldAnswer",
    "structure": "psro.methods.learned_structure:LearnedStructure",
    "repeated_play": "psro.methods.repeated.play:Play",
    "markov_policies": "psro.methods.nash_vi:MarkovPolicies",
}
TABLE_GAME = "psro.tables.game:table_game"
TREE_GAME = "psro.envs.adapters.efg:efg_game"
