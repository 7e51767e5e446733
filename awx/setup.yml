---
# ansible-playbook awx/setup.yml -e awx_project_url=... -e awx_image=... -e '{awx_credentials: [production]}'
# Needs the awx.awx collection, which logs in with CONTROLLER_HOST and its other variables. See docs/awx.md.
- name: Create the job templates, the schedules and the workflow in AWX
  hosts: localhost
  gather_facts: false
  vars_files:
    - definitions.yml
  vars:
    # The survey that has the questions in `asked`.
    __awx_survey:
      name: ""
      description: ""
      spec: >-
        {{ [{'required': false}] | product((asked + awx_end_of_every_survey) | unique | map('extract', awx_questions))
           | map('combine') | list }}
  module_defaults:
    awx.awx.execution_environment: &in_organization
      organization: "{{ awx_organization }}"
    awx.awx.project: *in_organization
    awx.awx.inventory: *in_organization
    awx.awx.job_template: *in_organization
    awx.awx.schedule: *in_organization
    awx.awx.workflow_job_template: *in_organization
    awx.awx.workflow_job_template_node: *in_organization
  tasks:
    - name: Check the settings
      ansible.builtin.assert:
        that: [awx_project_url is defined, awx_image is defined]
        fail_msg: Set awx_project_url to your project's Git URL, and awx_image to the image that you built.
        quiet: true

    - name: Find the organization
      ansible.builtin.set_fact:
        __awx_organization_id: >-
          {{ lookup('awx.awx.controller_api', 'organizations', query_params={'name': awx_organization}, expect_one=true).id }}

    # awx.awx looks for an inventory or a credential by name in all organizations, so it is given their IDs.
    - name: Read what the organization has
      vars:
        own: {organization: "{{ __awx_organization_id }}"}
        names: "{{ [awx_prefix] | product(awx_job_templates | map(attribute='name')) | map('join', ' ') | list }}"
      ansible.builtin.set_fact:
        __awx_templates: >-
          {{ query('awx.awx.controller_api', 'job_templates', return_all=true,
                   query_params=own | combine({'name__startswith': awx_prefix ~ ' '}))
             | selectattr('name', 'in', names) | list }}
        __awx_nightly: >-
          {{ query('awx.awx.controller_api', 'schedules',
                   query_params={'name': awx_prefix ~ ' nightly', 'unified_job_template__organization': own.organization}) }}
        __awx_credentials: >-
          {{ query('awx.awx.controller_api', 'credentials', return_all=true, max_objects=10000, query_params=own) }}
        __awx_environments: >-
          {{ query('awx.awx.controller_api', 'execution_environments', return_all=true, query_params=own) }}

    # Its name must be unique in all of AWX. One that the organization has under the plain name is kept.
    - name: Register the execution environment
      vars:
        new_name: lifeboat ({{ awx_organization }})
        present: "{{ __awx_environments | selectattr('name', 'in', ['lifeboat', new_name]) | first | default({}) }}"
      awx.awx.execution_environment:
        name: "{{ present.name | default(new_name) }}"
        image: "{{ awx_image }}"
        pull: "{{ present.pull | default(omit, true) }}"
      register: __awx_environment

    - name: Create the project, and sync it
      vars:
        own_credential: >-
          {{ __awx_credentials | selectattr('name', 'eq', awx_project_credential | default(''))
             | selectattr('kind', 'eq', 'scm') | map(attribute='id') | map('string') | list }}
      awx.awx.project:
        name: lifeboat
        scm_type: git
        scm_url: "{{ awx_project_url }}"
        scm_branch: "{{ awx_project_branch | default(omit) }}"
        credential: "{{ own_credential | first | default(awx_project_credential) | default(omit) }}"
        default_environment: "{{ __awx_environment.id | default(omit) }}"
        update_project: true

    - name: Check that jobs will find the collection
      vars:
        project: >-
          {{ lookup('awx.awx.controller_api', 'projects',
                    query_params={'name': 'lifeboat', 'organization': __awx_organization_id}) }}
        playbooks: "{{ query('awx.awx.controller_api', 'projects/' ~ project.id ~ '/playbooks') | flatten }}"
        galaxy_credentials: >-
          {{ query('awx.awx.controller_api', 'organizations/' ~ __awx_organization_id ~ '/galaxy_credentials') }}
      ansible.builtin.assert:
        # Only the collection itself has that playbook.
        that: galaxy_credentials | length > 0 or '_each_cluster.yml' in playbooks | map('basename')
        fail_msg: >-
          The project does not hold the collection, and AWX installs collections/requirements.yml only for an organization
          that has a Galaxy credential. Add one, such as Ansible Galaxy, to the organization {{ awx_organization }},
          and run this again.
        quiet: true
      when: not ansible_check_mode

    - name: Create the inventory
      awx.awx.inventory:
        name: "{{ awx_inventory | default('lifeboat') }}"
        state: exists
      register: __awx_inventory
      when: awx_inventory is defined or __awx_templates | selectattr('inventory') | list | length == 0

    - name: Create the job templates
      vars:
        own: "{{ __awx_templates | selectattr('name', 'eq', awx_prefix ~ ' ' ~ item.name) | list }}"
        recover: "{{ __awx_templates | selectattr('name', 'eq', awx_prefix ~ ' recover') | list }}"
        # A template that an update adds takes after the others. With no credential it would act on AWX's own cluster.
        model: "{{ (own + recover + __awx_templates) | first | default({}) }}"
        model_credentials: "{{ model.summary_fields.credentials | default([]) | map(attribute='id') | list }}"
        named: "{{ awx_credentials | default('') }}"
        names: "{{ named.split(',') | map('trim') | list if named is string else named }}"
        # A name that the organization does not have may be that of a personal or a shared credential.
        named_credentials: >-
          {{ __awx_credentials | selectattr('name', 'in', names) | rejectattr('kind', 'eq', 'scm') | map(attribute='id') | list
             + names | reject('in', __awx_credentials | map(attribute='name') | list) | list }}
        inventories: "{{ ([model] + __awx_templates) | map(attribute='inventory', default='') | select | list }}"
        model_variables: "{{ (model.extra_vars | default('', true) | string | from_yaml) or {} }}"
        # Variables that are this template's alone: only its own setting replaces them.
        model_items: "{{ model_variables | dict2items }}"
        kept: "{{ model_items | selectattr('key', 'in', item.keeps | default([])) | items2dict }}"
        shared: "{{ model_items | rejectattr('key', 'in', item.keeps | default([])) | items2dict }}"
        asked: "{{ item.survey }}"
      awx.awx.job_template:
        name: "{{ awx_prefix }} {{ item.name }}"
        description: "{{ item.description }}"
        project: lifeboat
        playbook: "{{ awx_playbook_folder }}/{{ item.playbook }}.yml"
        inventory: "{{ __awx_inventory.id | default(inventories | first) | default(omit) }}"
        credentials: >-
          {{ (omit if own else model_credentials) if named is none or named == '' else named_credentials }}
        job_type: "{{ item.job_type | default('run') }}"
        ask_job_type_on_launch: "{{ 'survey' in item }}"
        diff_mode: "{{ item.job_type | default('run') == 'check' }}"
        extra_vars: >-
          {{ item.defaults | default({}) | combine(awx_extra_vars | default(shared),
                                                   item.given | default(kept, true), item.extra_vars | default({})) }}
        survey_enabled: "{{ 'survey' in item }}"
        survey_spec: "{{ __awx_survey if 'survey' in item else omit }}"
      loop: "{{ awx_job_templates }}"
      loop_control:
        label: "{{ item.name }}"

    - name: Schedule the diagnosis
      awx.awx.schedule:
        name: "{{ awx_prefix }} watch"
        unified_job_template: "{{ awx_prefix }} watch"
        rrule: "{{ awx_schedule | default('DTSTART:20250101T000000Z RRULE:FREQ=MINUTELY;INTERVAL=15') }}"
        state: "{{ 'present' if awx_schedule is defined else 'exists' }}"

    # It costs money and deletes old snapshots, so it starts switched off unless awx_nightly says what to cover.
    - name: Schedule the nightly snapshots
      awx.awx.schedule:
        name: "{{ awx_prefix }} nightly"
        unified_job_template: "{{ awx_prefix }} nightly"
        rrule: >-
          {{ awx_nightly_schedule | default(omit if __awx_nightly else
                                            'DTSTART:20250101T020000Z RRULE:FREQ=DAILY;INTERVAL=1') }}
        enabled: "{{ awx_nightly | length > 0 if awx_nightly is defined else omit if __awx_nightly else false }}"
      when: "'nightly' in awx_job_templates | map(attribute='name')"

    # It does not ask for expect_plan, since an answer would replace the plan that was approved.
    - name: Create the workflow
      vars:
        asked: "{{ awx_recover_survey }}"
      awx.awx.workflow_job_template:
        name: "{{ awx_prefix }} recover with approval"
        description: Diagnose, plan, wait for approval, then carry out that plan and no other.
        survey_enabled: true
        survey_spec: "{{ __awx_survey }}"

    - name: Create its steps
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ awx_prefix }} recover with approval"
        identifier: "{{ item.identifier }}"
        unified_job_template: "{{ awx_prefix ~ ' ' ~ item.template if 'template' in item else omit }}"
        lookup_organization: "{{ awx_organization }}"
        approval_node: "{{ item.approval | default(omit) }}"
      loop: "{{ awx_workflow }}"
      loop_control:
        label: "{{ item.identifier }}"

    # awx.awx fails when it gets approval_node and success_nodes together (ansible/awx#8777).
    - name: Link its steps
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ awx_prefix }} recover with approval"
        identifier: "{{ item.identifier }}"
        success_nodes: "{{ item.then }}"
      loop: "{{ awx_workflow | selectattr('then', 'defined') | list }}"
      loop_control:
        label: "{{ item.identifier }}"
